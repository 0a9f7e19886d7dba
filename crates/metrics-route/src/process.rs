//! The `process` family.

use std::fmt;

use prometheus_client::encoding::DescriptorEncoder;

use crate::scalar::{counter, gauge};

pub(crate) fn encode(out: &mut DescriptorEncoder<'_>) -> fmt::Result {
    #[cfg(target_os = "linux")]
    encode_process(out)?;
    encode_runtime(out)
}

/// Whatever cannot be read, as when descriptors have run out, is left out of this scrape.
#[cfg(target_os = "linux")]
fn encode_process(out: &mut DescriptorEncoder<'_>) -> fmt::Result {
    use procfs::process::{LimitValue, Process};

    let Ok(process) = Process::myself() else { return Ok(()) };
    if let Ok(stat) = process.stat() {
        let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
        counter(out, "process_cpu_seconds", "User and system CPU time spent.", seconds(stat.utime + stat.stime))?;
        gauge(out, "process_resident_memory_bytes", "Resident memory.", stat.rss * procfs::page_size())?;
        gauge(out, "process_virtual_memory_bytes", "Virtual memory.", stat.vsize)?;
        gauge(out, "process_threads", "Threads of the operating system.", stat.num_threads)?;
        if let Ok(booted) = procfs::boot_time_secs() {
            let started = booted as f64 + seconds(stat.starttime);
            gauge(out, "process_start_time_seconds", "When the process started, since the Unix epoch.", started)?;
        }
    }
    if let Ok(open) = process.fd_count() {
        gauge(out, "process_open_fds", "Open file descriptors.", open)?;
    }
    if let Ok(LimitValue::Value(limit)) = process.limits().map(|limits| limits.max_open_files.soft_limit) {
        gauge(out, "process_max_fds", "The limit on open file descriptors.", limit)?;
    }
    Ok(())
}

fn encode_runtime(out: &mut DescriptorEncoder<'_>) -> fmt::Result {
    let Ok(runtime) = tokio::runtime::Handle::try_current().map(|handle| handle.metrics()) else { return Ok(()) };
    gauge(out, "tokio_workers", "Worker threads.", runtime.num_workers())?;
    gauge(out, "tokio_alive_tasks", "Tasks that have not ended.", runtime.num_alive_tasks())?;
    gauge(out, "tokio_global_queue_depth", "Tasks in the global queue.", runtime.global_queue_depth())?;
    let workers = || 0..runtime.num_workers();
    let busy: f64 = workers().map(|worker| runtime.worker_total_busy_duration(worker).as_secs_f64()).sum();
    counter(out, "tokio_worker_busy_seconds", "Time that workers spent on tasks.", busy)?;
    let parks: u64 = workers().map(|worker| runtime.worker_park_count(worker)).sum();
    counter(out, "tokio_worker_parks", "Times that a worker ran out of work.", parks)
}
