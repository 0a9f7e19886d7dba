//! From the stream to a file.

use std::{
    io,
    path::{self, Path},
    time::Duration,
};

use redis::RedisResult;
use redis_link::{Outage, Redis, StreamEntry};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

use crate::{file, stream::Stream};

/// Appends the stream's records to the file `out`, as JSON lines. It may be dropped at any time.
///
/// It waits out any failure of Redis, and ends only if the file cannot be written.
pub async fn run_worker(redis: &Redis, out: impl AsRef<Path>) -> io::Result<()> {
    let out = path::absolute(out)?;
    let append = async |lines: Vec<u8>| {
        let file = out.clone();
        let appended = spawn_blocking(move || file::append(&file, &lines)).await?;
        appended.map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", out.display())))
    };
    append(Vec::new()).await?;

    // The same after a restart, so that it finds what it had not finished.
    let name = format!("{}:{}", gethostname::gethostname().to_string_lossy(), out.display());
    let mut reader = Reader { stream: Stream::new(redis), name, look_back_at: Instant::now() };
    let outage = Outage::new("the log worker", "it keeps trying");
    loop {
        let filed = match reader.batch().await {
            Ok(entries) if entries.is_empty() => Ok(()),
            Ok(entries) => {
                let lines = entries.iter().filter_map(|(_, fields)| fields.as_ref()?.get(1));
                append(lines.flat_map(|line| [&line[..], b"\n"]).collect::<Vec<_>>().concat()).await?;
                reader.stream.acknowledge(&entries.into_iter().map(|(id, _)| id).collect::<Vec<_>>()).await
            }
            Err(error) => Err(error),
        };
        match filed {
            Ok(()) => outage.end(),
            Err(error) => {
                outage.begin(&error);
                sleep(Duration::from_millis(500)).await;
                reader.look_back_at = Instant::now();
            }
        }
    }
}

struct Reader {
    stream: Stream,
    name: String,
    /// When to look for unfinished records again, its own and others'.
    look_back_at: Instant,
}

impl Reader {
    async fn batch(&mut self) -> RedisResult<Vec<StreamEntry>> {
        if Instant::now() < self.look_back_at {
            return self.stream.next(&self.name).await;
        }
        let unfinished = self.stream.unfinished(&self.name).await?;
        if unfinished.is_empty() && self.stream.adopt(&self.name).await? == 0 {
            self.look_back_at = Instant::now() + Duration::from_secs(2);
        }
        Ok(unfinished)
    }
}
