//! Appends whole lines.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use crate::record::Record;

/// Opens the file anew each time, so that it can be rotated. It returns once the lines are on the disk.
pub(crate) fn append(path: &Path, lines: &[u8]) -> io::Result<()> {
    let mut file = File::options().create(true).read(true).append(true).open(path)?;
    if !file.metadata()?.is_file() {
        return file.write_all(lines);
    }
    file.lock()?;
    end_last_line(&mut file)?;
    file.write_all(lines)?;
    file.sync_data()
}

/// A record that was cut short was never acknowledged, and will come again. Any other text stays.
fn end_last_line(file: &mut File) -> io::Result<()> {
    const LONGEST_RECORD: u64 = 16 * 1024;
    let (length, mut tail) = (file.metadata()?.len(), Vec::new());
    file.seek(SeekFrom::Start(length.saturating_sub(LONGEST_RECORD)))?;
    file.read_to_end(&mut tail)?;
    match tail.rsplit(|byte| *byte == b'\n').next().unwrap_or_default() {
        [] => Ok(()),
        open if open.iter().zip(Record::START).all(|(a, b)| a == b) && !open.ends_with(b"}") => {
            file.set_len(length - open.len() as u64)
        }
        _ => file.write_all(b"\n"),
    }
}
