//! The queue between those who log and the thread that writes.

use std::{
    fmt,
    io::{self, Write},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{WhenFull, format::Format};

const MAX_BYTES: usize = 16 << 20;
/// The writer starts at this size, or this long after the first line.
const BATCH_BYTES: usize = 128 << 10;
const BATCH_TIME: Duration = Duration::from_millis(50);
/// What a pipe takes at once. Writing in such steps shows whether the reader is slow or gone.
const STEP_BYTES: usize = 64 << 10;
const STALL: Duration = Duration::from_secs(3);

pub(crate) struct Backlog(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    has_progressed: Condvar,
    when_full: WhenFull,
    format: Arc<Format>,
}

#[derive(Default)]
struct State {
    /// Here until the thread starts.
    writer: Option<Box<dyn Write + Send>>,
    queued: Vec<u8>,
    /// Totals, in bytes. Their difference is the backlog, the batch that is being written included.
    accepted: u64,
    written: u64,
    /// The writer lets no time pass until it has written this much.
    awaited: u64,
    step_started: Option<Instant>,
    dropped: u64,
    reported: u64,
    guards: usize,
    is_closed: bool,
}

impl State {
    fn has_room_for(&self, line: &[u8]) -> bool {
        (self.accepted - self.written) as usize + line.len() <= MAX_BYTES
    }

    fn accept(&mut self, line: &[u8]) {
        self.queued.extend_from_slice(line);
        self.accepted += line.len() as u64;
    }
}

impl Backlog {
    pub(crate) fn new(writer: Box<dyn Write + Send>, when_full: WhenFull, format: Arc<Format>) -> Self {
        let state = Mutex::new(State { writer: Some(writer), ..State::default() });
        Self(Arc::new(Shared { state, has_work: Condvar::new(), has_progressed: Condvar::new(), when_full, format }))
    }

    #[inline]
    pub(crate) fn push(&self, line: &[u8]) {
        let mut state = self.0.state.lock();
        if let Some(writer) = state.writer.take() {
            let shared = self.0.clone();
            state.is_closed =
                thread::Builder::new().name("log-output".into()).spawn(move || shared.write_forever(writer)).is_err();
        }
        while !state.has_room_for(line) || state.is_closed {
            if self.0.when_full == WhenFull::Drop || line.len() > MAX_BYTES || state.is_closed {
                state.dropped += 1;
                return;
            }
            self.0.has_progressed.wait(&mut state);
        }
        let before = state.queued.len();
        state.accept(line);
        if before == 0 || (before < BATCH_BYTES && state.queued.len() >= BATCH_BYTES) {
            self.0.has_work.notify_one();
        }
        if state.guards == 0 {
            self.0.flush(&mut state);
        }
    }

    pub(crate) fn flush(&self) {
        self.0.flush(&mut self.0.state.lock());
    }

    pub(crate) fn hold(&self) {
        self.0.state.lock().guards += 1;
    }

    pub(crate) fn release(&self) {
        let mut state = self.0.state.lock();
        state.guards -= 1;
        // However long the output has stalled already, the last lines get one more chance.
        state.step_started = state.step_started.map(|_| Instant::now());
        self.0.flush(&mut state);
        let (bytes, lines) = (state.accepted - state.written, state.dropped - state.reported);
        drop(state);
        if bytes + lines > 0 {
            complain(format!(
                "warning: the log output takes nothing; {bytes} bytes are unwritten, and {lines} lines were dropped\n"
            ));
        }
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.0.state.lock().dropped
    }
}

impl Shared {
    /// Waits until all that is queued now is written, or the output has stalled.
    fn flush(&self, state: &mut MutexGuard<'_, State>) {
        let goal = state.accepted;
        state.awaited = goal;
        self.has_work.notify_one();
        let may_give_up = self.when_full == WhenFull::Drop;
        while state.written < goal
            && !(may_give_up && state.step_started.is_some_and(|started| started.elapsed() >= STALL))
        {
            self.has_progressed.wait_for(state, BATCH_TIME);
        }
    }

    fn write_forever(&self, mut writer: Box<dyn Write + Send>) {
        let mut batch = Vec::new();
        let mut state = self.state.lock();
        loop {
            self.has_work.wait_while(&mut state, |state| state.queued.is_empty() && !state.is_closed);
            if state.queued.is_empty() {
                return;
            }
            let can_wait = |state: &mut State| state.queued.len() < BATCH_BYTES && state.awaited <= state.written;
            self.has_work.wait_while_for(&mut state, can_wait, BATCH_TIME);
            std::mem::swap(&mut batch, &mut state.queued);

            for step in steps(&batch) {
                state.step_started = Some(Instant::now());
                if MutexGuard::unlocked(&mut state, || write(&mut writer, step)).is_err() {
                    state.dropped += step.iter().filter(|byte| **byte == b'\n').count() as u64;
                } else if state.dropped > state.reported
                    && state.written + step.len() as u64 == state.accepted - state.queued.len() as u64
                {
                    self.report_drops(&mut state);
                }
                state.step_started = None;
                state.written += step.len() as u64;
                self.has_progressed.notify_all();
            }
            batch.clear();
            batch.shrink_to(2 * BATCH_BYTES);
        }
    }

    fn report_drops(&self, state: &mut MutexGuard<'_, State>) {
        let count = state.dropped - state.reported;
        state.reported = state.dropped;
        // Unlocked, since a filter may log.
        let text = MutexGuard::unlocked(state, || self.format.dropped_lines(count));
        state.accept(&text);
    }
}

/// From a thread that is not waited for long, since stderr may be the same stalled pipe.
fn complain(text: String) {
    let (done, is_done) = std::sync::mpsc::channel();
    let _ = thread::Builder::new().spawn(move || done.send(io::stderr().write_all(text.as_bytes())));
    let _ = is_done.recv_timeout(4 * BATCH_TIME);
}

/// Whole lines, so that nothing else that writes to the same output can land inside one.
fn steps(mut batch: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let is_end = |byte: &u8| *byte == b'\n';
        let end =
            batch[..batch.len().min(STEP_BYTES)].iter().rposition(is_end).or_else(|| batch.iter().position(is_end))?;
        batch.split_off(..=end)
    })
}

/// Like `write_all`, but it also waits on an output that another process has made non-blocking.
fn write(writer: &mut impl Write, mut bytes: &[u8]) -> io::Result<()> {
    loop {
        let result = if bytes.is_empty() { writer.flush().map(|()| None) } else { writer.write(bytes).map(Some) };
        match result {
            Ok(None) => return Ok(()),
            Ok(Some(0)) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(Some(count)) => bytes = &bytes[count..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(5)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.has_work.notify_one();
    }
}

impl fmt::Debug for Backlog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backlog").finish_non_exhaustive()
    }
}
