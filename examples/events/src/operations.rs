//! `events status`, `events dead` and `events forget`.

use std::{
    io::{self, Write},
    time::Duration,
};

use kit::{
    TaskResult,
    event_dispatch::{Backlog, Bus, DeadLetter, Status},
};
use serde_json::json;

use crate::arguments::{DeadAction, DeadFilter};

/// A closed pipe, as under `head`, is no failure.
fn unless_closed(written: io::Result<()>) -> TaskResult {
    Ok(written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?)
}

pub(crate) async fn status(bus: &Bus) -> TaskResult {
    unless_closed(io::stdout().write_all(table(&bus.status().await?).as_bytes()))
}

fn table(status: &Status) -> String {
    let list = |names: &[String]| if names.is_empty() { "-".into() } else { names.join(",") };
    let row = |name: &str,
               instances: Option<usize>,
               Backlog { events, oldest_age, .. },
               subscribes: &[String],
               casts: &[String]| {
        let age = humantime::format_duration(Duration::from_secs(oldest_age.as_secs())).to_string().replace(' ', "");
        let instances = instances.map_or("-".into(), |count| count.to_string());
        [
            name.into(),
            instances,
            events.to_string(),
            if events == 0 { "-".into() } else { age },
            list(subscribes),
            list(casts),
        ]
    };
    let mut rows = vec![["SERVICE", "INSTANCES", "BACKLOG", "OLDEST", "SUBSCRIBES", "CASTS"].map(String::from)];
    rows.extend(
        status.services.iter().map(|(name, it)| row(name, Some(it.instances), it.backlog, &it.subscribes, &it.casts)),
    );
    rows.push(row("(dispatcher)", Some(status.dispatchers), status.intake, &[], &[]));
    rows.extend(
        status.parked.iter().map(|(name, backlog)| row("(parked)", None, *backlog, std::slice::from_ref(name), &[])),
    );
    rows.push(row("(dead)", None, status.dead, &[], &[]));

    let widths: [usize; 6] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line =
        |row: &[String; 6]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

pub(crate) async fn dead(bus: &Bus, action: DeadAction, filter: &DeadFilter) -> TaskResult {
    let (mut letters, mut count) = (bus.dead_letters(), 0);
    while let Some(letter) = letters.next().await? {
        let is_chosen = (filter.service.is_none() || filter.service == letter.service)
            && filter.transaction.as_ref().is_none_or(|transaction| *transaction == letter.transaction);
        count += u64::from(match action {
            _ if !is_chosen => false,
            DeadAction::List => match crate::print_json(described(&letter)) {
                Ok(()) => true,
                failed => return unless_closed(failed),
            },
            DeadAction::Replay => bus.replay(&letter).await?,
            DeadAction::Purge => bus.purge(&letter).await?,
        });
    }
    match action {
        DeadAction::List => Ok(()),
        DeadAction::Replay => unless_closed(writeln!(io::stdout(), "{count} replayed")),
        DeadAction::Purge => unless_closed(writeln!(io::stdout(), "{count} purged")),
    }
}

/// The event goes in as it is, so that no number is rounded.
fn described(letter: &DeadLetter) -> Vec<u8> {
    let DeadLetter { transaction, service, attempts, reason, event, .. } = letter;
    let head =
        json!({ "transaction": transaction, "service": service, "attempts": attempts, "reason": reason }).to_string();
    let event = serde_json::from_slice::<&serde_json::value::RawValue>(event)
        .map_or_else(|_| json!(String::from_utf8_lossy(event)).to_string(), ToString::to_string);
    format!("{},\"event\":{event}}}", &head[..head.len() - 1]).into()
}

pub(crate) async fn forget(bus: &Bus, service: &str, events: &[String]) -> TaskResult {
    let known =
        bus.status().await?.services.remove(service).ok_or_else(|| format!("there is no service {service:?}"))?;
    if let Some(name) =
        events.iter().find(|name| !known.subscribes.iter().any(|topic| topic.eq_ignore_ascii_case(name)))
    {
        return Err(format!("{service:?} does not subscribe to {name:?}").into());
    }
    for name in events {
        bus.unsubscribe(service, name).await?;
    }
    if known.instances > 0 {
        eprintln!("warning: any instance of {service:?} that still runs will subscribe again");
    }
    let discarded = if events.is_empty() { bus.forget(service).await?.unwrap_or(0) } else { 0 };
    unless_closed(writeln!(io::stdout(), "{discarded} waiting events discarded"))
}
