//! The certificates for HTTPS, under each of Consul's spellings.

use legation_hcl::{Fields, Input};
use legation_host::{Setting, Settings};

use crate::http::{Tls, TlsError, TlsFiles};

const LINK: &str = "has no effect, as the link to the servers has certificates of its own";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "HTTPS")]
pub(super) struct TlsFlags {
    /// The certificate and its chain, in PEM [required with --https]
    #[arg(long, value_name = "FILE")]
    tls_cert_file: Option<String>,
    /// Its private key, in PEM [required with --https]
    #[arg(long, value_name = "FILE")]
    tls_key_file: Option<String>,
    /// Take only clients with a certificate that a CA in --tls-ca-file has signed
    #[arg(long)]
    tls_verify_incoming: bool,
    /// The CAs of clients, in PEM: a file, or a folder of them
    #[arg(long, value_name = "FILE")]
    tls_ca_file: Option<String>,
    /// TLSv1_2 or TLSv1_3 [default: TLSv1_2]
    #[arg(long, value_name = "VERSION")]
    tls_min_version: Option<String>,
}

impl TlsFlags {
    /// Loads the certificates if HTTPS is on.
    pub(super) fn read(&self, settings: &mut Settings, is_on: bool) -> Option<Tls> {
        let files = Keys::read(settings.files());
        let expects_one_issued = !settings.files().object().at("auto_encrypt").at("tls").is_zero();
        let certificate = settings.nested("tls-cert-file", &self.tls_cert_file, files.certificate);
        let key = settings.nested("tls-key-file", &self.tls_key_file, files.key);
        let authorities = settings.nested("tls-ca-file", &self.tls_ca_file, files.authorities);
        let verify = self.tls_verify_incoming.then(|| true.to_string());
        let verify = settings.nested("tls-verify-incoming", &verify, files.verify_incoming);
        let only_tls13 = only_tls13(&settings.nested("tls-min-version", &self.tls_min_version, files.min_version));
        let verifies = verify.is_on();
        if !is_on {
            let given = [&certificate, &key, &authorities].into_iter().filter(|setting| setting.is_given());
            for setting in given.chain(verifies.then_some(&verify)) {
                setting.place().warn("has no effect while HTTPS is off: see --https");
            }
            return None;
        }

        let certificate = certificate.required_because(if expects_one_issued {
            "`auto_encrypt.tls` gets no certificate here, so set `tls.defaults.cert_file` or turn HTTPS off"
        } else {
            "HTTPS needs a certificate, or `tls.defaults.cert_file`"
        });
        let key = key.required_because("HTTPS needs the certificate's key, or `tls.defaults.key_file`");
        let hint = "clients are verified against it, or `tls.defaults.ca_file`";
        let authorities = verifies.then(|| authorities.required_because(hint));
        let client_authorities = if let Some(setting) = &authorities { Some(setting.path()?) } else { None };
        let files = TlsFiles { certificate: certificate.path()?, key: key.path()?, client_authorities, only_tls13 };
        let loaded = files.load();
        let blamed = match loaded.as_ref().err().map(TlsError::file) {
            Some(file) if file == files.certificate => &certificate,
            Some(file) if file == files.key => &key,
            _ => authorities.as_ref().unwrap_or(&certificate),
        };
        blamed.place().accept(loaded)
    }
}

/// What the files say at one level: the top, `tls.defaults` or `tls.https`.
#[derive(Default)]
struct Keys<'a> {
    certificate: Option<Input<'a>>,
    key: Option<Input<'a>>,
    authorities: Option<Input<'a>>,
    verify_incoming: Option<Input<'a>>,
    min_version: Option<Input<'a>>,
}

impl<'a> Keys<'a> {
    /// The most specific level wins, key by key.
    fn read(files: &mut Fields<'a>) -> Self {
        files.warn("verify_incoming_rpc", LINK);
        files.warn("tls_prefer_server_cipher_suites", "has no effect, as every cipher suite on offer is strong");
        let top = Self::at(files);
        let top_https = Self { verify_incoming: files.get("verify_incoming_https"), ..Self::default() };
        let blocks = files.with("tls", |input| {
            input.fields(|tls| {
                tls.warn("internal_rpc", LINK);
                tls.warn("grpc", "has no effect, as xDS is served without TLS");
                ["https", "defaults"].map(|block| tls.with(block, |input| input.fields(Self::at)).unwrap_or_default())
            })
        });
        let [https, defaults] = blocks.unwrap_or_default();
        https.or(top_https).or(defaults).or(top)
    }

    fn at(fields: &mut Fields<'a>) -> Self {
        fields.warn(["verify_outgoing", "verify_server_hostname"], LINK);
        fields.warn("tls_cipher_suites", "has no effect, as only suites with forward secrecy and AEAD are on offer");
        let (file, folder) = (fields.nonzero("ca_file"), fields.nonzero("ca_path"));
        Self {
            certificate: fields.nonzero("cert_file"),
            key: fields.nonzero("key_file"),
            authorities: file.or(folder),
            verify_incoming: fields.get("verify_incoming"),
            min_version: fields.nonzero("tls_min_version"),
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            certificate: self.certificate.or(other.certificate),
            key: self.key.or(other.key),
            authorities: self.authorities.or(other.authorities),
            verify_incoming: self.verify_incoming.or(other.verify_incoming),
            min_version: self.min_version.or(other.min_version),
        }
    }
}

fn only_tls13(setting: &Setting) -> bool {
    let minor = setting.parse_with(|text| match text.to_ascii_lowercase().replace(['v', '_', '.'], "").as_str() {
        "tls10" => Ok(0),
        "tls11" => Ok(1),
        "tls12" | "tlsauto" => Ok(2),
        "tls13" => Ok(3),
        _ => Err(format!("{text:?} is neither TLSv1_2 nor TLSv1_3")),
    });
    if minor.is_some_and(|minor| minor < 2) {
        setting.place().warn("versions before TLS 1.2 are never offered");
    }
    minor == Some(3)
}
