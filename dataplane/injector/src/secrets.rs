//! `injector secrets`: what `server init` does, into a Secret.
//!
//! Helm cannot make these files, and a Secret that is not part of a release outlives it, as the servers' volumes do.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use legation_link::{ClusterKey, SecretError, Secrets};
use serde_json::json;
use tracing::info;

use crate::{
    error::{Error, Result},
    inject::CA_PIN_KEY,
};

const CLUSTER_KEY: &str = "cluster.key";

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The Secret for cluster.key, join.token and admin.token, in the current namespace. It is never changed
    #[arg(long, value_name = "NAME")]
    secret: String,
    /// The ConfigMap for the pin
    #[arg(long, value_name = "NAME")]
    config_map: String,
}

impl Flags {
    pub(crate) async fn run(self) -> Result<()> {
        let client = Client::try_default().await?;
        let secret = self.find_or_make(&Api::default_namespaced(client.clone())).await?;
        let pin = pin_in(secret)
            .map_err(|error| Error::Invalid(format!("{CLUSTER_KEY} of the Secret {}: {error}", self.secret)))?;

        let published = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.config_map}, "data": {CA_PIN_KEY: pin}});
        let (config_maps, as_owner) = (Api::<ConfigMap>::default_namespaced(client), PatchParams::apply("legation"));
        config_maps.patch(&self.config_map, &as_owner.force(), &Patch::Apply(published)).await?;
        info!(pin, "published the pin in the ConfigMap {}", self.config_map);
        Ok(())
    }

    /// Of two that race to make it, one is refused, and finds it when it is run again.
    async fn find_or_make(&self, secrets: &Api<Secret>) -> Result<Secret> {
        if let Some(secret) = secrets.get_opt(&self.secret).await? {
            info!("keeping the Secret {}", self.secret);
            return Ok(secret);
        }
        let secret = Secret {
            metadata: ObjectMeta { name: Some(self.secret.clone()), ..ObjectMeta::default() },
            string_data: Some(new_files()),
            ..Secret::default()
        };
        let made = secrets.create(&PostParams::default(), &secret).await?;
        info!("made the Secret {}", self.secret);
        Ok(made)
    }
}

fn new_files() -> BTreeMap<String, String> {
    let Secrets { cluster_key, join_token, admin_token } = Secrets::generate();
    let files = [
        (CLUSTER_KEY, cluster_key.to_text()),
        ("join.token", join_token.to_text()),
        ("admin.token", admin_token.to_text()),
    ];
    files.map(|(name, text)| (name.to_owned(), text)).into()
}

fn pin_in(secret: Secret) -> Result<String, SecretError> {
    let text = secret.data.unwrap_or_default().remove(CLUSTER_KEY).unwrap_or_default();
    Ok(ClusterKey::parse(&String::from_utf8_lossy(&text.0))?.pin().to_string())
}

#[cfg(test)]
mod tests {
    use legation_link::{AdminToken, JoinToken};

    use super::*;

    #[test]
    fn a_secret_of_version_1_opens_and_has_every_file_that_a_new_one_has() {
        let secret: Secret = serde_json::from_str(include_str!("../fixtures/v1/test-only-secret.json")).unwrap();
        let files = secret.data.clone().unwrap();
        assert!(files.keys().eq(new_files().keys()));
        let [join, admin] = ["join.token", "admin.token"].map(|name| String::from_utf8_lossy(&files[name].0));
        assert_eq!(pin_in(secret).unwrap(), JoinToken::parse(&join).unwrap().pin.to_string());
        assert_eq!(AdminToken::parse(&admin).unwrap().secret(), "10c176cb-a0af-4000-8999-a39180d3e79f");
    }
}
