//! Binds routes to the listeners of API gateways, and says of each why it is not bound.

mod binding;

use std::marker::PhantomData;

use legation_proto::{Condition, Resource, ResourceType};
use legation_resources::mesh::{
    ApiGateway, BoundApiGateway, BoundListener, FileSystemCertificate, HttpRoute, InlineCertificate, JwtProvider,
    ProxyDefaults, ServiceDefaults, TcpRoute,
};
use legation_store::Store;

use self::binding::{Fault, Gateway, Route};
use crate::{Controller, Dependency, Plan, Target, condition};

/// Keeps each API gateway's [`BoundApiGateway`].
pub(crate) struct Binder;

impl Controller for Binder {
    type Subject = ApiGateway;
    const NAME: &'static str = "api-gateway";
    const DEPENDENCIES: &'static [Dependency] = &[
        Dependency::on::<HttpRoute>(gateways_of),
        Dependency::on::<TcpRoute>(gateways_of),
        Dependency::on::<InlineCertificate>(gateways_of),
        Dependency::on::<FileSystemCertificate>(gateways_of),
        Dependency::on::<JwtProvider>(gateways_of),
        Dependency::on::<ServiceDefaults>(gateways_of),
        Dependency::on::<ProxyDefaults>(gateways_of),
    ];

    fn reconcile(&self, entry: &Resource, data: ApiGateway, store: &Store, plan: &mut Plan) -> Result<(), String> {
        let (gateway, mut listeners, mut faults) = (Gateway::new(entry, data, store), Vec::new(), Vec::new());
        for listener in &gateway.data.listeners {
            faults.extend(binding::missing_provider(listener.jwts(), entry, store));
            // One that lacks a certificate has no routes. It keeps its hostname, or another would serve that without its policies.
            let (certificates, routes) = match gateway.certificates_of(listener) {
                Ok(certificates) => (certificates, gateway.routes_on(listener).map(|(_, bound)| bound).collect()),
                Err(fault) => {
                    faults.push(fault);
                    Default::default()
                }
            };
            listeners.push(BoundListener { listener: Some(listener.clone()), certificates, routes });
        }
        plan.own([(entry.name.clone(), BoundApiGateway { listeners })]);
        plan.report(condition("Accepted", true, "Accepted", "the gateway is valid"));
        plan.report(verdict("ResolvedRefs", faults.into_iter().next(), "all that it refers to exists"));
        Ok(())
    }
}

/// Says of each route of one type whether it is valid, and whether each of its parents has taken it.
#[derive(Default)]
pub(crate) struct RouteReporter<T>(PhantomData<T>);

impl<T: ResourceType + 'static> Controller for RouteReporter<T> {
    type Subject = T;
    const NAME: &'static str = "route";
    const DEPENDENCIES: &'static [Dependency] = &[
        Dependency::on::<ApiGateway>(routes_of::<T>),
        // It changes when another route takes a listener or leaves one, and when a certificate comes or goes.
        Dependency::on::<BoundApiGateway>(routes_of::<T>),
        Dependency::on::<JwtProvider>(routes_of::<T>),
        Dependency::on::<ServiceDefaults>(routes_of::<T>),
        Dependency::on::<ProxyDefaults>(routes_of::<T>),
    ];

    fn reconcile(&self, entry: &Resource, _: T, store: &Store, plan: &mut Plan) -> Result<(), String> {
        let route = Route::new(entry, store).ok_or("it is not a route")?;
        plan.report(verdict("Accepted", route.fault.clone(), "the route is valid"));
        let missing = binding::missing_provider(route.data.rules.iter().filter_map(|rule| rule.jwt()), entry, store);
        plan.report(verdict("ResolvedRefs", missing, "all that it refers to exists"));
        for parent in &route.data.parents {
            let (fault, resource) = route.fate_under(parent, store);
            plan.report(Condition { resource, ..verdict("Bound", fault, "the gateway has taken it") });
        }
        Ok(())
    }
}

fn verdict(kind: &str, fault: Option<Fault>, otherwise: &str) -> Condition {
    match fault {
        Some((reason, message)) => condition(kind, false, reason, message),
        None => condition(kind, true, kind, otherwise),
    }
}

/// The gateways that refer to a resource, and the parents of the routes that are it or refer to it.
fn gateways_of(resource: &Resource, store: &Store) -> Vec<Target> {
    let mut gateways = Vec::new();
    for entry in store.followers_of(resource).chain([resource]) {
        let parents = binding::route_in(entry).unwrap_or_default().parents;
        gateways
            .extend(parents.iter().filter_map(|it| it.target(entry)).map(|it| Target::named(&it.tenancy, &it.name)));
        gateways.extend((entry.type_name == ApiGateway::TYPE_NAME).then(|| Target::of(entry)));
    }
    gateways
}

fn routes_of<T: ResourceType>(resource: &Resource, store: &Store) -> Vec<Target> {
    let owner = resource.owner.clone().filter(|_| resource.type_name == BoundApiGateway::TYPE_NAME).map(Resource::from);
    let followers = store.followers_of(owner.as_ref().unwrap_or(resource));
    followers.filter(|route| route.type_name == T::TYPE_NAME).map(Target::of).collect()
}
