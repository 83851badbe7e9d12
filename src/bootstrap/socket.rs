//! Messages with an optional descriptor, over abstract Unix sockets.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::{PollFd, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use crate::platform::Export;

/// The longest message. The kernel drops the rest of a longer one.
pub const MAX_MESSAGE: usize = 2048;

fn open(name: u128) -> io::Result<(OwnedFd, SocketAddrUnix)> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    let address = SocketAddrUnix::new_abstract_name(format!("rocshmem-{name:032x}").as_bytes())?;
    Ok((socket, address))
}

pub fn listen(name: u128) -> io::Result<OwnedFd> {
    let (socket, address) = open(name)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, super::MAX_PES as i32)?;
    Ok(socket)
}

/// `None` while nobody listens.
pub fn connect(name: u128) -> io::Result<Option<OwnedFd>> {
    let (socket, address) = open(name)?;
    match net::connect(&socket, &address) {
        Ok(()) => Ok(Some(socket)),
        Err(Errno::CONNREFUSED | Errno::NOENT | Errno::INTR | Errno::AGAIN) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The process at the other end. Its id is 0 if it is in another PID namespace.
pub fn peer(socket: BorrowedFd) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: !0, gid: !0 };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    let (level, output) = (libc::SOL_SOCKET, (&raw mut peer).cast());
    // SAFETY: the output is a live local of the length given.
    match unsafe {
        libc::getsockopt(socket.as_raw_fd(), level, libc::SO_PEERCRED, output, &mut length)
    } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}

/// An abstract socket has no permissions, so each end checks the other.
pub fn is_same_user(socket: impl AsFd) -> bool {
    peer(socket.as_fd()).is_ok_and(|peer| peer.uid == rustix::process::geteuid().as_raw())
}

/// `message.bytes` is not empty, since an empty message reads as a closed socket.
pub fn send(socket: impl AsFd, message: &Export) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let file = message.file.as_ref().map(AsFd::as_fd);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    let bytes = [IoSlice::new(&message.bytes[..message.bytes.len().min(MAX_MESSAGE)])];
    retry_on_intr(|| net::sendmsg(&socket, &bytes, &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

pub fn receive(socket: impl AsFd) -> io::Result<Export> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut bytes = vec![0; MAX_MESSAGE];
    let received = retry_on_intr(|| {
        net::recvmsg(
            &socket,
            &mut [IoSliceMut::new(&mut bytes)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    if received.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    if received.flags.contains(ReturnFlags::CTRUNC) {
        return Err(Errno::MFILE.into());
    }
    bytes.truncate(received.bytes);
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok(Export { bytes, file })
}

/// Waits until one of `files` is ready. False once `deadline` has passed.
pub fn poll_until(files: &mut [PollFd], deadline: Option<Instant>) -> io::Result<bool> {
    let ready = retry_on_intr(|| {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        poll(files, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
    })?;
    Ok(ready > 0)
}
