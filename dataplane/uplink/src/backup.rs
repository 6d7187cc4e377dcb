//! Backups, which are streamed beside the feed so that they do not hold it up.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use legation_link::Channel;
use legation_proto::{
    ArchiveChunk, Refusal, SaveRequest, acl::CREDENTIAL_METADATA, backup_client::BackupClient, limits::CHUNK_BYTES,
};
use prost::Message;
use tonic::{Request, metadata::MetadataValue};

use crate::Uplink;

impl Uplink {
    /// The store's index, and an archive of the store at that index. A stale one needs no quorum.
    pub async fn backup(
        &self,
        stale: bool,
    ) -> Result<(u64, impl Stream<Item = Result<Bytes, Refusal>> + Send + use<>), Refusal> {
        let mut chunks = self.backup_client().await?.save(self.request(SaveRequest { stale })).await?.into_inner();
        let first = chunks.message().await?.ok_or_else(|| Refusal::unavailable("the server sent no archive"))?;
        let index = first.index;
        Ok((index, stream::iter([Ok(first)]).chain(chunks).map_ok(|chunk| chunk.data).err_into()))
    }

    /// Replaces the store with an archive's. One that is damaged or cut short is refused before anything changes.
    pub async fn restore(&self, archive: impl Stream<Item = Bytes> + Send + 'static) -> Result<(), Refusal> {
        let chunks = archive.flat_map(|mut bytes| {
            stream::iter(std::iter::from_fn(move || {
                let data = bytes.split_to(bytes.len().min(CHUNK_BYTES));
                (!data.is_empty()).then_some(ArchiveChunk { data, index: 0 })
            }))
        });
        self.backup_client().await?.restore(self.request(chunks)).await?;
        Ok(())
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        let credential = MetadataValue::from_bytes(&self.credential.encode_to_vec());
        request.metadata_mut().insert_bin(CREDENTIAL_METADATA, credential);
        request
    }

    async fn backup_client(&self) -> Result<BackupClient<Channel>, Refusal> {
        if !self.credential.datacenter.is_empty() {
            return Err(Refusal::invalid("a snapshot is saved and restored through a dataplane of its own datacenter"));
        }
        let mut channel = self.shared.channel.subscribe();
        let linked = async {
            let channel = channel.wait_for(Option::is_some).await.ok().and_then(|channel| channel.clone());
            channel.map(BackupClient::new).ok_or_else(|| Refusal::unavailable("the dataplane is stopping"))
        };
        self.in_time(linked).await
    }
}
