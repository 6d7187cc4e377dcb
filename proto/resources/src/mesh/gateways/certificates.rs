//! `inline-certificate` and `file-system-certificate`. No message here quotes a key.

use legation_proto::{Access, Problems, Refusal, Resource, ResourceType, Resources, Scope, Subject, acl::Authorizer};
use rcgen::{KeyPair, PublicKeyData};
use x509_parser::{parse_x509_certificate, prelude::X509Certificate};

use crate::{
    acl::Token,
    mesh::{BoundCertificate, FileSystemCertificate, InlineCertificate, routing::stand_alone},
};

legation_proto::opaque!(BoundCertificate, InlineCertificate);

const PEM_BYTES: usize = 64 * 1024;

impl ResourceType for InlineCertificate {
    const TYPE_NAME: &'static str = "mesh.v1.InlineCertificate";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        for text in [&mut self.certificate, &mut self.private_key] {
            // A block that was indented to fit a file is not PEM to Envoy.
            if text.starts_with('\u{feff}') || text.lines().any(|line| line.starts_with([' ', '\t'])) {
                *text = text.trim_start_matches('\u{feff}').lines().flat_map(|line| [line.trim(), "\n"]).collect();
            }
        }
    }

    fn validate(&self, _: &str, problems: &mut Problems) {
        let public_key = check_chain(&self.certificate).map_err(|fault| format!("Certificate {fault}"));
        let key = read_key(&self.private_key).map_err(|fault| format!("PrivateKey {fault}"));
        if let (Ok(public_key), Ok(key)) = (&public_key, &key) {
            problems
                .require(key.der_bytes() == public_key, || "PrivateKey is not the key of the first Certificate".into());
        }
        public_key.err().into_iter().chain(key.err()).for_each(|fault| problems.require(false, || fault));
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        caller.require(Subject::Mesh.at(access).within(&resource.tenancy))
    }

    fn redact(&mut self, resource: &mut Resource, caller: &Authorizer) {
        if !caller.allows(Subject::Mesh.write().within(&resource.tenancy)) {
            self.private_key = Token::HIDDEN.into();
        }
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        stand_alone(resource)
    }
}

impl ResourceType for FileSystemCertificate {
    const TYPE_NAME: &'static str = "mesh.v1.FileSystemCertificate";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn validate(&self, _: &str, problems: &mut Problems) {
        for (key, path) in [("Certificate", &self.certificate), ("PrivateKey", &self.private_key)] {
            problems.require(!path.is_empty(), || format!("{key} is missing"));
            super::path(key, path, problems);
        }
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        caller.require(Subject::Mesh.at(access).within(&resource.tenancy))
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        stand_alone(resource)
    }
}

impl InlineCertificate {
    /// What two files hold, which may be one and the same.
    pub fn of_files(certificate: &str, private_key: &str) -> Result<Self, String> {
        let certificate = certificates_in(certificate).map_err(|fault| format!("the certificate {fault}"))?;
        let private_key = only(private_key, "PRIVATE KEY").map_err(|fault| format!("the key {fault}"))?;
        let (pair, mut problems) = (Self { certificate, private_key }, Problems::default());
        pair.validate("", &mut problems);
        problems.into_result().map(|()| pair).map_err(|refusal| refusal.message)
    }
}

/// The certificates in a file's text, without whatever else it has, or what is wrong with them.
pub fn certificates_in(text: &str) -> Result<String, String> {
    let certificates = only(text, "CERTIFICATE")?;
    first_public_key(&certificates).map(|_| certificates)
}

fn only(text: &str, kind: &str) -> Result<String, String> {
    let wanted = Vec::from_iter(blocks(text)?.into_iter().filter(|block| block.tag().ends_with(kind)));
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    (!wanted.is_empty())
        .then(|| pem::encode_many_config(&wanted, config))
        .ok_or(format!("holds no {}", kind.to_lowercase()))
}

/// The public key of the first of some certificates, or what is wrong with them.
pub(crate) fn check_chain(text: &str) -> Result<Vec<u8>, String> {
    first_public_key(bounded(text)?)
}

fn first_public_key(text: &str) -> Result<Vec<u8>, String> {
    let blocks = blocks(text)?;
    let read = |block| match pem::Pem::tag(block) {
        "CERTIFICATE" => parse_x509_certificate(block.contents()).map(|(_, it)| it).map_err(|_| "is damaged"),
        _ => Err("must hold only certificates"),
    };
    let certificates: Vec<X509Certificate> = blocks.iter().map(read).collect::<Result<_, _>>()?;
    Ok(certificates[0].public_key().subject_public_key.data.to_vec())
}

fn read_key(text: &str) -> Result<KeyPair, String> {
    let blocks = blocks(bounded(text)?)?;
    let block = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY")).ok_or("holds no private key")?;
    let key = KeyPair::try_from(block.contents()).ok().filter(|key| key.algorithm() != &rcgen::PKCS_ED25519);
    key.ok_or_else(|| "must be ECDSA, or RSA of 2048 bits or more, with no passphrase".into())
}

fn bounded(text: &str) -> Result<&str, String> {
    (text.len() <= PEM_BYTES).then_some(text).ok_or(format!("is over {PEM_BYTES} bytes"))
}

fn blocks(text: &str) -> Result<Vec<pem::Pem>, String> {
    let is_whole = |blocks: &Vec<_>| !blocks.is_empty() && blocks.len() == text.matches("-----BEGIN ").count();
    pem::parse_many(text).ok().filter(is_whole).ok_or_else(|| "is not PEM, or is cut short".into())
}
