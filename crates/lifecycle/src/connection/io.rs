//! The socket as hyper sees it. It lives on in an upgraded connection, which is how those are counted and cut.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Sleep, sleep},
};

use super::activity::{Connection, Side};
use crate::listener::{Socket, has_hung_up, is_tls};

pub(super) struct Watched {
    socket: Socket,
    connection: Arc<Connection>,
    /// What HTTP/1 had read when it found the HTTP/2 preface.
    pub(super) replay: Bytes,
    pub(super) has_written: bool,
    linger: Option<Pin<Box<Sleep>>>,
}

impl Watched {
    pub(super) fn new(socket: Socket, connection: Arc<Connection>) -> Self {
        Self { socket, connection, replay: Bytes::new(), has_written: false, linger: None }
    }

    /// An upgraded socket has no task of ours, so it is cut by failing the app's reads and writes.
    fn check_upgraded(&self, side: Side, cx: &Context<'_>) -> io::Result<()> {
        if self.connection.is_upgraded() {
            self.connection.listen(side, cx.waker());
            self.connection.due();
            if self.connection.is_closed() {
                return Err(io::Error::new(io::ErrorKind::ConnectionAborted, "the server closed the connection"));
            }
        }
        Ok(())
    }

    fn write(
        &mut self,
        cx: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut Socket>, &mut Context<'_>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        self.check_upgraded(Side::Write, cx)?;
        self.has_written = true;
        let written = write(Pin::new(&mut self.socket), cx);
        self.connection.write_tried(written.is_pending());
        written
    }

    /// Ready with whether there was anything to discard.
    fn poll_discard(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let mut buffer = [const { std::mem::MaybeUninit::uninit() }; 16 * 1024];
        let mut buffer = ReadBuf::uninit(&mut buffer);
        Pin::new(&mut self.socket).poll_read(cx, &mut buffer).map(|_| !buffer.filled().is_empty())
    }
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if !self.replay.is_empty() {
            let length = self.replay.len().min(buffer.remaining());
            buffer.put_slice(&self.replay.split_to(length));
            return Poll::Ready(Ok(()));
        }
        self.check_upgraded(Side::Read, cx)?;
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        if buffer.filled().len() > before {
            self.connection.bytes_read();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.write(cx, |socket, cx| socket.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // `send` skips the file layer that `writev` goes through, which costs more than copying a small response.
        const SMALL: usize = 2048;
        let length = slices.iter().map(|slice| slice.len()).sum();
        if length > SMALL {
            return self.write(cx, |socket, cx| socket.poll_write_vectored(cx, slices));
        }
        let mut joined = [0; SMALL];
        let length = io::Write::write_vectored(&mut &mut joined[..length], slices)?;
        self.poll_write(cx, &joined[..length])
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes on every turn, so this is where a nudge reaches the socket.
        if self.connection.must_look_for_hang_up() && has_hung_up(&self.socket) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        let flushed = Pin::new(&mut self.socket).poll_flush(cx);
        // TLS takes a write into its buffer, and it is the flush that waits for the client.
        if is_tls(&self.socket) {
            self.connection.write_tried(flushed.is_pending());
        }
        flushed
    }

    /// Closing a socket with unread input resets it, and the client may lose our answer, such as a 413.
    /// So while the client may still be sending, its input is read and discarded for a while.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        const MAX_LINGER: Duration = Duration::from_secs(5);
        if self.linger.is_none() {
            ready!(Pin::new(&mut self.socket).poll_shutdown(cx))?;
            // On an upgraded socket the input is the app's, which may go on reading.
            if self.connection.is_upgraded()
                || !(self.connection.expects_more_input() || self.poll_discard(cx) == Poll::Ready(true))
            {
                return Poll::Ready(Ok(()));
            }
        }
        while self.linger.get_or_insert_with(|| Box::pin(sleep(MAX_LINGER))).as_mut().poll(cx).is_pending()
            && ready!(self.poll_discard(cx))
        {}
        Poll::Ready(Ok(()))
    }
}
