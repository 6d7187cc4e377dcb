//! The flags that lead to Consul, and its faults in their words.

use http::StatusCode;

use crate::{Client, Connection, Error, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Consul")]
pub(super) struct Source {
    /// Its HTTP API: HOST:PORT, or an http://, https:// or unix:// URL
    #[arg(long, value_name = "URL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    from: String,
    /// A file that holds a management token of its [default: $FROM_CONSUL_HTTP_TOKEN]
    #[arg(long, value_name = "FILE")]
    from_token_file: Option<String>,
    /// The CAs to trust for its HTTPS [default: $FROM_CONSUL_CACERT, or the system's]
    #[arg(long, value_name = "FILE")]
    from_ca_file: Option<String>,
    /// The certificate to present to it [default: $FROM_CONSUL_CLIENT_CERT]
    #[arg(long, value_name = "FILE")]
    from_client_cert: Option<String>,
    /// That certificate's private key [default: $FROM_CONSUL_CLIENT_KEY]
    #[arg(long, value_name = "FILE")]
    from_client_key: Option<String>,
    /// The name that its certificate must have [default: $FROM_CONSUL_TLS_SERVER_NAME, or the host]
    #[arg(long, value_name = "NAME")]
    from_tls_server_name: Option<String>,
}

impl Source {
    /// It shares no flag and no variable with the dataplane's client, so neither cluster sees the other's token.
    pub(super) fn client(&self) -> Result<Client> {
        let variable = |name: &str| {
            let flag = match name {
                "CONSUL_HTTP_ADDR" => Some(self.from.clone()),
                "CONSUL_HTTP_TOKEN_FILE" => self.from_token_file.clone(),
                "CONSUL_CACERT" => self.from_ca_file.clone(),
                "CONSUL_CLIENT_CERT" => self.from_client_cert.clone(),
                "CONSUL_CLIENT_KEY" => self.from_client_key.clone(),
                "CONSUL_TLS_SERVER_NAME" => self.from_tls_server_name.clone(),
                _ => None,
            };
            flag.or_else(|| std::env::var(format!("FROM_{name}")).ok())
        };
        let client = Client::new(Connection::default(), variable).map_err(blame)?;
        if client.scope("ns").or(client.scope("partition")).is_some() {
            let variables = "FROM_CONSUL_NAMESPACE or FROM_CONSUL_PARTITION";
            return Err(Error::Invalid(format!("import copies the default namespace, and takes no {variables}")));
        }
        Ok(client)
    }
}

/// Puts an error in terms of Consul. Its own advice is about the dataplane, and names that one's flags.
pub(super) fn blame(error: Error) -> Error {
    let advice = match &error {
        Error::Status { status: StatusCode::FORBIDDEN, .. } => {
            "\nGive a management token, with --from-token-file or FROM_CONSUL_HTTP_TOKEN."
        }
        Error::Tls { .. } | Error::Broken { .. } => {
            "\nIf it is still running, check whether it serves HTTPS, and --from-ca-file, --from-tls-server-name and --from-client-cert."
        }
        Error::Unreachable { .. } | Error::Status { status: StatusCode::NOT_FOUND, .. } => "\nCheck --from.",
        _ => "",
    };
    let cause = match error {
        Error::Invalid(message) => {
            message.replace("--", "--from-").replace("--from-http-addr or CONSUL_HTTP_ADDR", "--from")
        }
        Error::Answer(cause) => format!("its answer is not what Consul gives ({cause}): check --from"),
        Error::Silent { address, .. } => format!("{address} has not answered in time"),
        error => error.to_string().lines().next().unwrap_or_default().into(),
    };
    Error::Source(cause + advice)
}
