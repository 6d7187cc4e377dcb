//! `/v1/connect/ca/configuration` and `/v1/connect/ca/rotate`. The servers judge the values, and the caller's token.

use std::time::Duration;

use legation_hcl::{Fields, Input, format_duration};
use legation_proto::{CaChange, CaConfiguration, CaRequest, CaSettings};
use serde::Serialize;
use serde_json::Value;

use crate::{
    http::{
        error::{Error, Result},
        read::INDEX,
        reply::Reply,
        request::Request,
    },
    json::Indexes,
};

/// Clients know the built-in CA by this name.
const PROVIDER: &str = "consul";

pub(in crate::http) async fn configuration(request: Request) -> Result<Reply> {
    let configuration = request.uplink().await?.ask_ca(CaRequest { change: None }).await?;
    let index = configuration.modify_index.max(1);
    Ok(Reply::json(&Configuration::new(configuration)).header(INDEX, index))
}

pub(in crate::http) async fn configure(mut request: Request) -> Result<Reply> {
    let change = request.body.decode_with(decode).await?;
    submit(&request, change).await
}

/// Replaces the built-in root with one that has a new key.
pub(in crate::http) async fn rotate(request: Request) -> Result<Reply> {
    submit(&request, CaChange::default()).await
}

async fn submit(request: &Request, change: CaChange) -> Result<Reply> {
    let cas = request.params.number("cas")?;
    let change = Some(CaChange { id: rand::random(), cas, ..change }.into());
    let reply = match request.uplink().await?.ask_ca(CaRequest { change }).await.map_err(Error::of_change) {
        Ok(_) if cas.is_none() => Reply::empty(),
        Ok(_) => Reply::json(&true),
        Err(Error::Conflict(_)) => Reply::json(&false),
        Err(error) => return Err(error),
    };
    request.catch_up().await;
    Ok(reply.warnings(request.body.warnings.clone()))
}

fn decode(input: &Input) -> Option<CaChange> {
    input.fields(|fields| {
        fields.ignore(["create_index", "modify_index"]);
        fields.refuse("state", "the built-in provider has no state");
        let skip_cross_signing = fields.or_default("force_without_cross_signing");
        let provider = fields.required_with("provider", |provider| provider.word(&[(PROVIDER, ())]));
        // Another provider's keys would only bury the fault that matters.
        let config = fields.get("config").filter(|_| provider.is_some());
        let (settings, private_key_pem) = config.and_then(|config| config.fields(decode_config)).unwrap_or_default();
        CaChange { settings: Some(settings), private_key_pem, skip_cross_signing, ..CaChange::default() }
    })
}

fn decode_config(fields: &mut Fields) -> (CaSettings, String) {
    fields.warn("intermediate_cert_ttl", "has no effect, since the CA makes no intermediates");
    fields.warn("rotation_period", "has no effect: a built-in root is replaced in the last third of its RootCertTTL");
    fields.refuse("csr_max_concurrent", "is not supported: use CSRMaxPerSecond");
    // Zero would ask for the default, so less than a second must not come to that.
    let mut seconds = |key| fields.or_default::<Duration>(key).as_secs_f64().ceil() as u64;
    let settings = CaSettings {
        leaf_seconds: seconds("leaf_cert_ttl"),
        root_seconds: seconds("root_cert_ttl"),
        leaves_per_second: fields.optional("csr_max_per_second"),
        key_type: fields.or_default("private_key_type"),
        key_bits: fields.or_default("private_key_bits"),
        certificates_pem: fields.or_default("root_cert"),
    };
    (settings, fields.or_default("private_key"))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Configuration {
    provider: &'static str,
    config: Config,
    state: (),
    /// It holds for one change, so a configuration that is sent back must not repeat it.
    force_without_cross_signing: bool,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    #[serde(rename = "LeafCertTTL")]
    leaf_cert_ttl: String,
    #[serde(rename = "RootCertTTL")]
    root_cert_ttl: String,
    #[serde(rename = "CSRMaxPerSecond")]
    csr_max_per_second: Value,
    private_key_type: String,
    private_key_bits: u32,
    #[serde(skip_serializing_if = "String::is_empty")]
    root_cert: String,
}

impl Configuration {
    fn new(CaConfiguration { settings, create_index, modify_index }: CaConfiguration) -> Self {
        let settings = settings.unwrap_or_default();
        let rate = settings.leaves_per_second();
        let config = Config {
            leaf_cert_ttl: as_people_write(settings.leaf_seconds),
            root_cert_ttl: as_people_write(settings.root_seconds),
            csr_max_per_second: if rate.fract() == 0.0 { (rate as u64).into() } else { rate.into() },
            private_key_type: settings.key_type,
            private_key_bits: settings.key_bits,
            root_cert: settings.certificates_pem,
        };
        let indexes = Indexes { create_index, modify_index };
        Self { provider: PROVIDER, config, state: (), force_without_cross_signing: false, indexes }
    }
}

/// `72h`, and not `72h0m0s`.
fn as_people_write(seconds: u64) -> String {
    format_duration(Duration::from_secs(seconds)).replace("m0s", "m").replace("h0m", "h")
}
