//! `injector secrets`: what `server init` does, into a Secret.
//!
//! Helm cannot make these files, and a Secret that is not part of a release outlives it, as the servers' volumes do.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use legation_link::{ClusterKey, Secrets};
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
        let text = secret.data.unwrap_or_default().remove(CLUSTER_KEY).unwrap_or_default();
        let key = ClusterKey::parse(&String::from_utf8_lossy(&text.0))
            .map_err(|error| Error::Invalid(format!("{CLUSTER_KEY} of the Secret {}: {error}", self.secret)))?;

        let pin = key.pin().to_string();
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
        let Secrets { cluster_key, join_token, admin_token } = Secrets::generate();
        let files = [
            (CLUSTER_KEY, cluster_key.to_text()),
            ("join.token", join_token.to_text()),
            ("admin.token", admin_token.to_text()),
        ];
        let secret = Secret {
            metadata: ObjectMeta { name: Some(self.secret.clone()), ..ObjectMeta::default() },
            string_data: Some(files.map(|(name, text)| (name.to_owned(), text)).into()),
            ..Secret::default()
        };
        let made = secrets.create(&PostParams::default(), &secret).await?;
        info!("made the Secret {}", self.secret);
        Ok(made)
    }
}
