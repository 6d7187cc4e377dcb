//! `ResourceService` and reflection, which share the port of xDS.

mod watch;

use std::net::IpAddr;

use legation_proto::{Change, Credential, Op, Query, RefusalCode, query};
use legation_resource_api::{
    DESCRIPTOR_SETS, DeleteRequest, DeleteResponse, Id, ListByOwnerRequest, ListByOwnerResponse, ListRequest,
    ListResponse, Listing, Lookup, ReadRequest, ReadResponse, Resource, Tenancy, WatchListRequest, WriteRequest,
    WriteResponse, WriteStatusRequest, WriteStatusResponse,
    resource_service_server::{ResourceService, ResourceServiceServer, SERVICE_NAME},
};
use legation_uplink::{Answer, Consistency, Slot, Tokens, Uplink};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Request, Response, Status, service::Routes};
use tonic_reflection::server::Builder;

use self::watch::{Events, Watches};
use crate::http::LiveOptions;

const CONSISTENCY: &str = "x-consul-consistency-mode";

type Reply<T> = Result<Response<T>, Status>;

/// The service, and reflection in both its versions. `partition` is the dataplane's, and `stop` ends every watch.
pub(crate) fn routes(
    uplink: Uplink,
    tokens: Tokens,
    options: LiveOptions,
    partition: String,
    stop: CancellationToken,
) -> Routes {
    // The descriptors also hold services that only servers have.
    let reflection = |own_name: &str| {
        let served = Builder::configure().with_service_name(own_name).with_service_name(SERVICE_NAME);
        DESCRIPTOR_SETS.into_iter().fold(served, Builder::register_encoded_file_descriptor_set)
    };
    let v1 = reflection("grpc.reflection.v1.ServerReflection").build_v1();
    let v1alpha = reflection("grpc.reflection.v1alpha.ServerReflection").build_v1alpha();
    Routes::new(ResourceServiceServer::new(Service { uplink, tokens, options, partition, watches: Watches::new(stop) }))
        .add_service(v1.expect("the build made these descriptors"))
        .add_service(v1alpha.expect("the build made these descriptors"))
}

struct Service {
    uplink: Uplink,
    tokens: Tokens,
    options: LiveOptions,
    partition: String,
    watches: Watches,
}

/// The way to the servers, as a call's metadata asks for it.
struct Caller {
    uplink: Uplink,
    consistency: Consistency,
}

fn client_of<T>(request: &Request<T>) -> Option<IpAddr> {
    request.remote_addr().map(|address| address.ip().to_canonical())
}

/// A request, in which some tenancy says where it is.
trait Placed {
    fn tenancy(&mut self) -> Option<&mut Option<Tenancy>>;
}

macro_rules! placed {
    ($($name:ident: |$request:ident| $tenancy:expr,)*) => {$(
        impl Placed for $name {
            fn tenancy(&mut self) -> Option<&mut Option<Tenancy>> {
                let $request = self;
                Some(&mut $tenancy)
            }
        }
    )*};
}

placed! {
    ReadRequest: |request| request.id.as_mut()?.tenancy,
    WriteRequest: |request| request.resource.as_mut()?.id.as_mut()?.tenancy,
    WriteStatusRequest: |request| request.id.as_mut()?.tenancy,
    ListRequest: |request| request.tenancy,
    ListByOwnerRequest: |request| request.owner.as_mut()?.tenancy,
    DeleteRequest: |request| request.id.as_mut()?.tenancy,
    WatchListRequest: |request| request.tenancy,
}

impl Service {
    fn open_to_write<T: Placed>(&self, request: Request<T>) -> Result<(Caller, T), Status> {
        self.options.current().guard.admit_writer(client_of(&request)).map_err(Status::permission_denied)?;
        self.open(request)
    }

    fn open<T: Placed>(&self, request: Request<T>) -> Result<(Caller, T), Status> {
        let is_local = client_of(&request).is_some_and(|ip| ip.is_loopback());
        let (metadata, _, mut message) = request.into_parts();
        if let Some(tenancy) = message.tenancy().map(Option::get_or_insert_default).filter(|it| it.partition.is_empty())
        {
            tenancy.partition.clone_from(&self.partition);
        }
        let headers = metadata.into_headers();
        let consistency = match headers.get(CONSISTENCY).map(|mode| mode.as_bytes().to_ascii_lowercase()).as_deref() {
            None | Some(b"" | b"consistent") => Consistency::Linearizable,
            Some(b"stale") => Consistency::Stale,
            Some(_) => return Err(Status::invalid_argument(format!("{CONSISTENCY} must be consistent or stale"))),
        };
        let uplink = match crate::http::token_in(&headers).trim() {
            // This port has no TLS, with which HTTP can keep strangers from that token.
            "" if is_local => self.tokens.uplink(Slot::Default),
            secret => self.uplink.acting_as(Credential::token(secret)),
        };
        Ok((Caller { uplink, consistency }, message))
    }
}

impl Caller {
    async fn read(&self, query: Query) -> Result<Answer, Status> {
        Ok(self.uplink.read(query, self.consistency).await?.answer)
    }

    async fn find(&self, id: Option<&Id>) -> Result<Resource, Status> {
        let lookup = Lookup::new(id)?;
        Ok(lookup.find(self.read(lookup.query()).await?.rows())?)
    }

    /// Clients read again and retry on `Aborted`. That is no use once the uid that they gave is gone, which is `gone`.
    async fn commit(&self, op: Op, id: Option<Id>, gone: Code) -> Result<Option<Resource>, Status> {
        let conflict = match self.uplink.write(Change::with_results([op])).await?.accepted() {
            Ok(outcome) => return Ok(Resource::written(&outcome)),
            Err(refusal) if refusal.code() == RefusalCode::Conflict => refusal.message,
            Err(refusal) => return Err(refusal.into()),
        };
        let current = Self { uplink: self.uplink.clone(), consistency: Consistency::Linearizable };
        let is_gone = match id.filter(|id| !id.uid.is_empty()) {
            Some(id) => current.find(Some(&id)).await.is_err_and(|status| status.code() == Code::NotFound),
            None => false,
        };
        Err(Status::new(if is_gone { gone } else { Code::Aborted }, conflict))
    }
}

#[tonic::async_trait]
impl ResourceService for Service {
    type WatchListStream = Events;

    async fn read(&self, request: Request<ReadRequest>) -> Reply<ReadResponse> {
        let (caller, ReadRequest { id }) = self.open(request)?;
        Ok(ReadResponse { resource: Some(caller.find(id.as_ref()).await?) }.into())
    }

    async fn write(&self, request: Request<WriteRequest>) -> Reply<WriteResponse> {
        let (caller, WriteRequest { resource }) = self.open_to_write(request)?;
        let resource = resource.unwrap_or_default();
        let (id, op) = (resource.id.clone(), resource.clone().into_write()?);
        // One that has no JSON form, such as with a duration out of range, would spoil every list that has it.
        resource.to_json().map_err(|refusal| Status::invalid_argument(refusal.message))?;
        Ok(WriteResponse { resource: caller.commit(op, id, Code::FailedPrecondition).await? }.into())
    }

    async fn write_status(&self, request: Request<WriteStatusRequest>) -> Reply<WriteStatusResponse> {
        let (caller, request) = self.open_to_write(request)?;
        let (id, op) = (request.id.clone(), request.into_op()?);
        Ok(WriteStatusResponse { resource: caller.commit(op, id, Code::NotFound).await? }.into())
    }

    async fn list(&self, request: Request<ListRequest>) -> Reply<ListResponse> {
        let (caller, ListRequest { r#type, tenancy, name_prefix }) = self.open(request)?;
        let listing = Listing::new(r#type.as_ref(), tenancy.as_ref(), &name_prefix)?;
        let answer = caller.read(listing.query.clone()).await?;
        Ok(ListResponse { resources: listing.pick(answer.rows()).collect() }.into())
    }

    async fn list_by_owner(&self, request: Request<ListByOwnerRequest>) -> Reply<ListByOwnerResponse> {
        let (caller, ListByOwnerRequest { owner }) = self.open(request)?;
        let owner = match owner {
            Some(owner) if !owner.uid.is_empty() => owner,
            named => caller.find(named.as_ref()).await?.id.unwrap_or_default(),
        };
        let answer = caller.read(Query::new(query::Kind::OwnedBy(owner.uid))).await?;
        let resources = answer.rows::<legation_proto::Resource>().map(Resource::from).collect();
        Ok(ListByOwnerResponse { resources }.into())
    }

    async fn delete(&self, request: Request<DeleteRequest>) -> Reply<DeleteResponse> {
        let (caller, request) = self.open_to_write(request)?;
        let (id, op) = (request.id.clone(), request.into_op()?);
        match caller.commit(op, id, Code::NotFound).await {
            Err(status) if status.code() != Code::NotFound => Err(status),
            _ => Ok(DeleteResponse {}.into()),
        }
    }

    async fn watch_list(&self, request: Request<WatchListRequest>) -> Reply<Events> {
        let (caller, WatchListRequest { r#type, tenancy, name_prefix }) = self.open(request)?;
        let listing = Listing::new(r#type.as_ref(), tenancy.as_ref(), &name_prefix)?;
        Ok(self.watches.start(&caller, listing).await?.into())
    }
}
