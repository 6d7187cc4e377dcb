//! An API gateway: what a controller has bound to its listeners, and an upstream for each service that a route names.

use std::collections::BTreeSet;

use legation_proto::names::fold;
use legation_resources::mesh::{BoundApiGateway, BoundCertificate, JwtProvider, chain::ServiceId};
use legation_xds::{ApiGateway, Base, ConfigSnapshot, Destination};

use crate::mesh::{
    missing::Missing,
    proxycfg::{
        answers::{Answers, by_name},
        files::PemFiles,
        upstreams::Caller,
    },
};

pub(in crate::mesh::proxycfg) fn join(
    base: Result<Base, Missing>,
    caller: &Caller,
    answers: &mut dyn Answers,
) -> Result<ConfigSnapshot, Missing> {
    let (gateway, mut warnings) = (caller.sidecar, Vec::new());
    let bound: Option<BoundApiGateway> = answers.entry(&gateway.tenancy, &gateway.service);
    let (providers, mut bound) = answers.entries::<JwtProvider>(&gateway.tenancy).zip(bound).ok_or(Missing::Entry)?;
    for listener in &mut bound.listeners {
        let filled = Vec::from_iter(listener.certificates.iter_mut().map(|it| fill_in(it, answers, &mut warnings)));
        if filled.contains(&Err(())) {
            let name = listener.listener.as_ref().map_or("", |listener| &listener.name);
            warnings.push(format!("the listener {name:?} is closed until it has its certificates"));
            (listener.certificates, listener.routes) = Default::default();
        }
    }

    let rules = || bound.listeners.iter().flat_map(|listener| &listener.routes).flat_map(|route| &route.rules);
    let home = ServiceId::new(&gateway.tenancy, &gateway.service);
    let services =
        rules().flat_map(|rule| &rule.services).map(|backend| home.naming(&backend.name, &backend.namespace));
    let destinations =
        BTreeSet::from_iter(services).into_iter().map(|it| Destination::service(it.tenancy.as_ref(), &it.name));
    let upstreams = caller.follow_all(&Vec::from_iter(destinations), answers);

    let policies = bound.listeners.iter().flat_map(|bound| &bound.listener).flat_map(|listener| listener.jwts());
    let jwts = policies.chain(rules().filter_map(|rule| rule.jwt()));
    let wanted = BTreeSet::from_iter(jwts.flat_map(|jwt| &jwt.providers).map(|provider| fold(&provider.name)));
    let known = by_name::<JwtProvider>(&providers).ok_or(Missing::Entry)?;
    let providers = wanted.into_iter().filter_map(|name| known.get(&name).map(|it| (name, it.clone()))).collect();
    let mut base = base?;
    (base.upstreams, base.warnings) = (upstreams?, warnings);
    Ok(ConfigSnapshot::ApiGateway(ApiGateway { base, bound, providers }))
}

/// Puts what a certificate's files hold in place of their paths. It fails if they have never held a usable pair.
fn fill_in(bound: &mut BoundCertificate, answers: &mut dyn Answers, warnings: &mut Vec<String>) -> Result<(), ()> {
    if !std::mem::take(&mut bound.in_files) {
        return Ok(());
    }
    let files = PemFiles::Pair { certificate: bound.certificate.clone(), private_key: bound.private_key.clone() };
    let contents = answers.files(files);
    warnings.extend(contents.fault);
    let pair = contents.usable.ok_or(())?;
    (bound.certificate, bound.private_key) = (pair.chain_pem, pair.private_key_pem);
    Ok(())
}
