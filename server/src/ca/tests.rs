//! The CA's life on a made-up clock. The system tests show that Envoy accepts what it issues.

use legation_proto::{CaChange, CaSettings, LeafCertificate, LeafRequest, RefusalCode};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use x509_parser::extensions::GeneralName;

use super::*;
use crate::{stamps::unix_seconds, testing::founded_store};

const HOUR: i64 = 3600;

struct Ca {
    state: Authority,
    now: i64,
}

impl Ca {
    fn new() -> Self {
        let state = Authority { default_leaf_seconds: HOUR as u64, ..authority(&founded_store()).unwrap() };
        Self { state, now: unix_seconds() }
    }

    /// Says whether anything changed.
    fn change(&mut self, change: CaChange) -> Result<bool, Refusal> {
        let next = rotation::change(&self.state, &change, self.now)?;
        Ok(next != self.state && self.commit(next))
    }

    fn set(&mut self, settings: CaSettings, key: &str) -> Result<bool, Refusal> {
        self.change(CaChange { settings: Some(settings), private_key_pem: key.into(), ..CaChange::default() })
    }

    fn rotate(&mut self) {
        assert!(self.change(CaChange::default()).unwrap());
    }

    fn wait(&mut self, seconds: i64) {
        self.now += seconds;
        // A root that is replaced after its end is dropped in a second round.
        for _ in 0..2 {
            if rotation::needs_upkeep(&self.state, HOUR as u64, self.now) {
                self.commit(rotation::upkeep(&self.state, HOUR as u64, self.now).unwrap());
            }
        }
        assert!(!rotation::needs_upkeep(&self.state, HOUR as u64, self.now));
    }

    fn commit(&mut self, mut next: Authority) -> bool {
        rotation::account_for_leaves(&self.state, &mut next, self.now).unwrap();
        self.state = next;
        true
    }

    fn root(&self) -> CaRoot {
        active(&self.state).unwrap().1.clone()
    }

    /// How many roots are trusted, and how many certificates a leaf carries behind it.
    fn counts(&self) -> (usize, usize) {
        let carried = self.leaf().unwrap().chain_pem.matches("BEGIN").count() - 1;
        (active(&self.state).unwrap().0.roots.len(), carried)
    }

    fn leaf(&self) -> Result<LeafCertificate, Refusal> {
        let mut greedy = CertificateParams::new(["admin.test".to_owned()]).unwrap();
        greedy.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let csr = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap().der().to_vec().into();
        leaf::sign(
            &self.state,
            &LeafRequest { tenancy: None, service: "web".into(), csr, dns_names: Vec::new() },
            self.now,
        )
    }
}

fn own(name: &str, end: i64, below: BasicConstraints) -> (CertificateParams, KeyPair) {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.is_ca, params.not_after) = (IsCa::Ca(below), OffsetDateTime::from_unix_timestamp(end).unwrap());
    (params, KeyPair::generate().unwrap())
}

fn own_root(end: i64) -> CertifiedIssuer<'static, KeyPair> {
    let (params, key) = own("root", end, BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, key).unwrap()
}

/// The settings and the key for an intermediate that may sign only leaves.
fn own_intermediate(root: &CertifiedIssuer<'static, KeyPair>, end: i64) -> (CaSettings, String) {
    let (params, key) = own("intermediate", end, BasicConstraints::Constrained(0));
    let certificates_pem = params.signed_by(&key, root).unwrap().pem() + &root.pem();
    (CaSettings { certificates_pem, ..CaSettings::default() }, key.serialize_pem())
}

#[test]
fn a_leaf_takes_nothing_from_the_request_but_its_key() {
    let ca = Ca::new();
    let leaf = ca.leaf().unwrap();
    let chain = Chain::read(&leaf.chain_pem).unwrap();
    let certificate = chain.signer().unwrap();
    let identity = format!("spiffe://{}/ns/default/dc/dc1/svc/web", active(&ca.state).unwrap().0.trust_domain);
    let names = &certificate.subject_alternative_name().unwrap().unwrap().value.general_names;
    assert_eq!(names, &[GeneralName::URI(&identity)]);
    assert!(!certificate.is_ca());
    assert_eq!(certificate.validity().not_after.timestamp(), ca.now + HOUR);
    assert_eq!(certificate.raw_serial_as_string(), leaf.serial_number);
    certificate.verify_signature(Some(active_chain(&ca.state).unwrap().root().unwrap().public_key())).unwrap();
}

#[test]
fn a_request_that_is_not_one_is_refused() {
    let request = LeafRequest { service: "web".into(), csr: "junk".into(), ..Default::default() };
    assert_eq!(leaf::sign(&Ca::new().state, &request, 0).unwrap_err().code(), RefusalCode::Invalid);
}

#[test]
fn only_a_new_key_or_kind_of_key_rotates() {
    let mut ca = Ca::new();
    assert!(!ca.set(settings::in_force(&ca.state), "").unwrap());
    let (first, key) = (ca.root().id, KeyKind::Ec(384).generate().unwrap().serialize_pem());
    assert!(ca.set(CaSettings::default(), &key).unwrap());
    let second = ca.root();
    assert_eq!((second.id != first, second.key_bits), (true, 384));

    assert!(!ca.set(CaSettings::default(), &key).unwrap());
    assert!(ca.set(CaSettings { leaf_seconds: 60, ..settings::in_force(&ca.state) }, "").unwrap());
    assert_eq!(ca.root(), second);

    let rsa = CaSettings { key_type: "RSA".into(), ..CaSettings::default() };
    assert_eq!([(); 2].map(|()| ca.set(rsa.clone(), "").unwrap()), [true, false]);
    assert_eq!((ca.root().key_type.as_str(), ca.root().key_bits), ("rsa", 2048));
}

#[test]
fn each_old_root_and_its_bridge_go_when_its_last_leaf_has_expired() {
    let mut ca = Ca::new();
    ca.rotate();
    ca.wait(HOUR / 2);
    ca.rotate();
    let counts = [HOUR / 2, HOUR / 4, HOUR / 4, HOUR / 4].map(|seconds| {
        ca.wait(seconds);
        ca.counts()
    });
    assert_eq!(counts, [(3, 2), (2, 1), (2, 1), (1, 0)]);
}

#[test]
fn shortening_the_life_of_leaves_does_not_forget_the_long_ones() {
    let mut ca = Ca::new();
    ca.set(CaSettings { leaf_seconds: 10, ..CaSettings::default() }, "").unwrap();
    ca.rotate();
    ca.wait(HOUR);
    assert_eq!(ca.counts(), (2, 1));
    ca.wait(HOUR);
    assert_eq!(ca.counts(), (1, 0));
}

#[test]
fn roots_and_chains_are_bounded() {
    let mut ca = Ca::new();
    (1..64).for_each(|_| ca.rotate());
    assert_eq!(ca.counts(), (64, 3));
    assert!(ca.change(CaChange::default()).unwrap_err().message.contains("64 roots"));
}

#[test]
fn a_built_in_root_is_replaced_in_the_last_third_of_its_life_or_after_its_end() {
    let mut ca = Ca::new();
    let (first, year) = (ca.root().id, 365 * 24 * HOUR);
    ca.wait(6 * year);
    assert_eq!(ca.root().id, first);
    ca.wait(year);
    assert_eq!((ca.root().id != first, ca.counts()), (true, (2, 1)));
    ca.wait(20 * year);
    assert_eq!(ca.counts(), (1, 0));
}

#[test]
fn a_leaf_never_outlives_an_issuer_and_an_operators_is_never_replaced() {
    let mut ca = Ca::new();
    let (settings, key) = own_intermediate(&own_root(ca.now + HOUR / 2), ca.now + 9 * HOUR);
    ca.set(settings, &key).unwrap();
    assert_eq!(ca.leaf().unwrap().not_after_unix, ca.now + HOUR / 2);
    assert!(ca.change(CaChange::default()).unwrap_err().message.contains("your own RootCert"));
    ca.wait(HOUR / 2);
    assert!(ca.leaf().unwrap_err().message.contains("has expired"));
    ca.set(CaSettings::default(), "").unwrap();
    ca.leaf().unwrap();
}

#[test]
fn an_intermediate_that_cannot_cross_sign_needs_force_unless_the_root_stays() {
    let mut ca = Ca::new();
    let (root, end) = (own_root(ca.now + 99 * HOUR), ca.now + 9 * HOUR);
    for counts in [(2, 2), (3, 2)] {
        let (settings, key) = own_intermediate(&root, end);
        assert_eq!([&key, &key, ""].map(|key| ca.set(settings.clone(), key).unwrap()), [true, false, false]);
        assert_eq!((ca.counts(), ca.root().certificate_pem), (counts, root.pem()));
    }
    let change = CaChange { settings: Some(CaSettings::default()), ..CaChange::default() };
    assert!(ca.change(change.clone()).unwrap_err().message.contains("ForceWithoutCrossSigning"));
    ca.change(CaChange { skip_cross_signing: true, ..change }).unwrap();
    assert_eq!(ca.counts(), (4, 0));
}

#[test]
fn a_root_that_comes_back_is_listed_once_and_stays() {
    let mut ca = Ca::new();
    let root = own_root(ca.now + 99 * HOUR);
    let own = CaSettings { certificates_pem: root.pem(), ..CaSettings::default() };
    for (settings, key) in
        [(&own, root.key().serialize_pem()), (&CaSettings::default(), String::new())].iter().cycle().take(3)
    {
        assert!(ca.set((*settings).clone(), key).unwrap());
    }
    assert_eq!(ca.counts().0, 3);
    ca.wait(2 * HOUR);
    assert_eq!((ca.counts().0, ca.root().certificate_pem), (1, root.pem()));
}

#[test]
fn certificates_that_are_not_valid_now_are_refused() {
    let mut ca = Ca::new();
    let (settings, key) = own_intermediate(&own_root(ca.now + HOUR), ca.now - 1);
    assert!(ca.set(settings.clone(), &key).unwrap_err().message.contains(r#"1, "CN=intermediate", expired on"#));
    ca.now = 0;
    assert!(ca.set(settings, &key).unwrap_err().message.contains("is not valid until"));
}
