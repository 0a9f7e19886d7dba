//! `events publish`.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use futures_util::{StreamExt, stream};
use kit::{
    TaskResult,
    event_dispatch::{Error, Event, Publisher},
};
use tokio::sync::mpsc;

const IN_FLIGHT: usize = 256;

/// A line's number, and its event.
type Line = (u64, Result<Event, Error>);

/// A refused line is reported, and the rest go on. If the broker is away, it stops.
pub(crate) async fn run(publisher: Publisher) -> TaskResult {
    let (sender, mut lines) = mpsc::channel(IN_FLIGHT);
    // Not the runtime's thread, which would wait for more input at exit.
    let reading = std::thread::spawn(move || read(&sender));
    let publish = async |(number, event): Line| (number, async { publisher.publish(event?).await }.await);
    let mut outcomes = stream::poll_fn(|cx| lines.poll_recv(cx)).map(publish).buffered(IN_FLIGHT);

    let (mut stored, mut known, mut refused) = (0, 0, 0);
    while let Some((number, outcome)) = outcomes.next().await {
        match outcome {
            Ok(receipt) => (stored, known) = (stored + 1, known + u64::from(receipt.was_known)),
            Err(error @ (Error::Unavailable(_) | Error::Unfit(_))) => {
                return Err(format!("line {number} and those after it may not be stored: {error}").into());
            }
            Err(error) => {
                eprintln!("line {number}: {error}");
                refused += 1;
            }
        }
    }
    reading
        .join()
        .map_err(|_| "the reader panicked")?
        .map_err(|error| format!("cannot read standard input: {error}"))?;
    eprintln!("{stored} stored, {known} of them known already");
    if refused == 0 { Ok(()) } else { Err(format!("{refused} not stored").into()) }
}

fn read(lines: &mpsc::Sender<Line>) -> io::Result<()> {
    let mut input =
        BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(io::stdin().lock()));
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        let event = match (&mut input).take(Event::MAX_JSON_BYTES as u64).read_until(b'\n', &mut line)? {
            0 => break,
            Event::MAX_JSON_BYTES if !line.ends_with(b"\n") => input.skip_until(b'\n').map(|_| Err(Error::TooLarge))?,
            _ if line.trim_ascii().is_empty() => continue,
            _ => Event::from_json(line.trim_ascii()),
        };
        if lines.blocking_send((number, event)).is_err() {
            break;
        }
    }
    Ok(())
}
