//! Which services are exported and imported, by name.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{
    All, Query, Resource, ServiceSummary, Subject, Tenancy,
    names::{SIDECAR_SUFFIX, WILDCARD},
    query::Kind,
};
use legation_resources::mesh::{ComputedExports, chain::ServiceId, exports::name_in, intentions::Party};
use legation_uplink::Answer;
use serde::Serialize;

use crate::{
    http::{error::Result, read::Mode, reply::Reply, request::Request},
    json::Place,
};

/// What goes each way between this partition and one peer. The imports are those of the request's namespace.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Traded {
    imported_services: BTreeSet<String>,
    exported_services: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Consumers {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    peers: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    partitions: BTreeSet<String>,
}

/// The services that each `*` stands for.
type Wildcards = BTreeMap<Option<Tenancy>, BTreeSet<String>>;

impl Traded {
    pub(super) async fn with(peer: &str, request: &Request) -> Result<Self> {
        let exports = request.consult(computed(request)).await?;
        let all = by_service(&exports, &wildcards(&exports, request).await?);
        let exported = all.into_iter().filter(|(_, consumers)| consumers.peers.contains(peer));
        Ok(Self {
            imported_services: services_in(&Tenancy::of_peer(&request.one_tenancy(&None)?, peer), request).await?,
            exported_services: exported.map(|(it, _)| Party::new(&it.tenancy, &it.name).to_string()).collect(),
        })
    }
}

/// Each exported service, with groups and wildcards spelt out.
pub(in crate::http) async fn exported_services(request: Request) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Exported<'a> {
        service: &'a str,
        #[serde(flatten)]
        place: Place<'a>,
        consumers: &'a Consumers,
    }

    request.require(Subject::Mesh.read().within(&request.tenancy())).await?;
    let wildcards = wildcards(&request.consult(computed(&request)).await?, &request).await?;
    let render = |exports: &Answer| {
        let all = by_service(exports, &wildcards);
        let shown =
            all.iter().map(|(it, consumers)| Exported { service: &it.name, place: Place::of(&it.tenancy), consumers });
        Reply::json(&Vec::from_iter(shown))
    };
    request.read(computed(&request), render).await
}

fn computed(request: &Request) -> Query {
    Query::resource::<ComputedExports>(&name_in(&request.tenancy()))
}

fn each_export(exports: &Answer) -> impl Iterator<Item = (ServiceId, Consumers)> {
    exports.rows().flat_map(|resource: &Resource| {
        resource.data_as::<ComputedExports>().unwrap_or_default().exports.into_iter().map(|export| {
            let service = ServiceId::new(&export.tenancy(&resource.tenancy), &export.name);
            (
                service,
                Consumers {
                    peers: export.peers.into_iter().collect(),
                    partitions: export.partitions.into_iter().collect(),
                },
            )
        })
    })
}

async fn wildcards(exports: &Answer, request: &Request) -> Result<Wildcards> {
    let mut wildcards = Wildcards::new();
    for ServiceId { tenancy, .. } in
        Vec::from_iter(each_export(exports).map(|(it, _)| it).filter(|it| it.name == WILDCARD))
    {
        wildcards.insert(tenancy.clone(), services_in(&tenancy, request).await?);
    }
    Ok(wildcards)
}

fn by_service(exports: &Answer, wildcards: &Wildcards) -> BTreeMap<ServiceId, Consumers> {
    let mut all = BTreeMap::<_, Consumers>::new();
    for (export, Consumers { peers, partitions }) in each_export(exports) {
        let meant = wildcards.get(&export.tenancy).filter(|_| export.name == WILDCARD);
        for name in meant.map_or(vec![&export.name], Vec::from_iter) {
            let consumers = all.entry(ServiceId::new(&export.tenancy, name)).or_default();
            consumers.peers.extend(peers.iter().cloned());
            consumers.partitions.extend(partitions.iter().cloned());
        }
    }
    all.retain(|_, consumers| !consumers.peers.is_empty() || !consumers.partitions.is_empty());
    all
}

/// A sidecar counts as its service.
async fn services_in(tenancy: &Option<Tenancy>, request: &Request) -> Result<BTreeSet<String>> {
    let listed = request.consult_in(Mode::of(request)?, Query::new(Kind::ServiceNames(All {})).within(tenancy)).await?;
    Ok(listed.rows().map(|it: &ServiceSummary| it.name.trim_end_matches(SIDECAR_SUFFIX).to_owned()).collect())
}
