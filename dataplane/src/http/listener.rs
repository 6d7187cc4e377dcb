//! The sockets that the API is served on.

use std::{
    fs::{self, Permissions},
    io,
    net::IpAddr,
    os::unix::fs::{FileTypeExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, UnixListener, UnixSocket, UnixStream},
};

/// A client's connection, of any kind.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// A bound socket.
pub struct Listener {
    /// What it listens on.
    pub socket: Socket,
    /// Whether it is for HTTPS.
    pub is_secure: bool,
}

/// The kinds of socket.
pub enum Socket {
    /// A port.
    Tcp(TcpListener),
    /// A file.
    Unix(SocketFile),
}

/// A Unix socket, whose file is removed when it is dropped.
pub struct SocketFile {
    listener: UnixListener,
    path: PathBuf,
}

/// Who may use a Unix socket. What is absent is left as the system makes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SocketAccess {
    /// The owner's id.
    pub user: Option<u32>,
    /// The group's id.
    pub group: Option<u32>,
    /// The permission bits.
    pub mode: Option<u32>,
}

pub(super) struct Accepted {
    pub(super) stream: Box<dyn Stream>,
    pub(super) is_secure: bool,
    /// Absent for a Unix socket.
    pub(super) client: Option<IpAddr>,
}

impl Listener {
    pub(super) fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<Accepted>> {
        let is_secure = self.is_secure;
        match &self.socket {
            Socket::Tcp(listener) => listener.poll_accept(cx).map_ok(|(stream, from)| {
                let _ = stream.set_nodelay(true);
                Accepted { stream: Box::new(stream), is_secure, client: Some(from.ip().to_canonical()) }
            }),
            Socket::Unix(file) => {
                let accepted = file.listener.poll_accept(cx);
                accepted.map_ok(|(stream, _)| Accepted { stream: Box::new(stream), is_secure, client: None })
            }
        }
    }
}

impl SocketFile {
    /// Listens at a path, in place of any socket that a dead process left there.
    pub async fn bind(path: &Path, access: SocketAccess, backlog: u32) -> io::Result<Self> {
        remove_if_stale(path).await?;
        let socket = UnixSocket::new_stream()?;
        socket.bind(path)?;
        // No one can connect before `listen`, so no one slips in under the wrong permissions.
        let listener = access.apply(path).and_then(|()| socket.listen(backlog));
        Ok(Self { listener: listener.inspect_err(|_| drop(fs::remove_file(path)))?, path: path.into() })
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl SocketAccess {
    fn apply(self, path: &Path) -> io::Result<()> {
        let unowned = |error: io::Error| io::Error::new(error.kind(), format!("cannot set its owner: {error}"));
        chown(path, self.user, self.group).map_err(unowned)?;
        self.mode.map_or(Ok(()), |mode| fs::set_permissions(path, Permissions::from_mode(mode)))
    }
}

async fn remove_if_stale(path: &Path) -> io::Result<()> {
    let Ok(found) = fs::symlink_metadata(path) else { return Ok(()) };
    if !found.file_type().is_socket() {
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, "a file that is not a socket is in the way"));
    }
    match UnixStream::connect(path).await {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) => Err(error),
        Ok(_) => Err(io::Error::new(io::ErrorKind::AddrInUse, "another process is listening there")),
    }
}
