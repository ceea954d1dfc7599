//! What a process and its children take, by the kernel's accounting.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const SAMPLING: Duration = Duration::from_millis(10);

/// Follows the memory of a process for as long as it is kept.
pub(super) struct Meter {
    process: u32,
    peak: Arc<AtomicU64>,
}

fn read(process: u32, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
}

/// The sum of the lines that start with `name`, in bytes.
fn bytes(text: &str, name: &str) -> u64 {
    let lines = text.lines().filter(|line| line.starts_with(name));
    lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).sum::<u64>() << 10
}

fn entries(process: u32, folder: &str) -> impl Iterator<Item = String> {
    let entries = std::fs::read_dir(format!("/proc/{process}/{folder}")).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// What the children hold and share with nobody, so that the pages of the one binary count once.
fn held_by_children(process: u32) -> u64 {
    let children: String =
        entries(process, "task").map(|task| read(process, &format!("task/{task}/children"))).collect();
    let children = children.split_whitespace().filter_map(|child| child.parse().ok());
    // Until its `exec`, a child shows its parent's memory.
    let started = children.filter(|child| read(*child, "cmdline") != read(process, "cmdline"));
    started.map(|child| bytes(&read(child, "smaps_rollup"), "Private_") + held_by_children(child)).sum()
}

fn sample(process: u32) -> u64 {
    let status = read(process, "status");
    bytes(&status, "VmHWM").max(bytes(&status, "VmRSS") + held_by_children(process))
}

impl Meter {
    pub(super) fn start(process: u32) -> Self {
        let peak = Arc::new(AtomicU64::new(0));
        let kept = Arc::downgrade(&peak);
        std::thread::spawn(move || {
            while kept.upgrade().map(|peak| peak.fetch_max(sample(process), Ordering::Relaxed)).is_some() {
                std::thread::sleep(SAMPLING);
            }
        });
        Self { process, peak }
    }

    /// The most resident bytes so far, children included.
    pub(super) fn peak(&self) -> u64 {
        self.peak.load(Ordering::Relaxed).max(sample(self.process))
    }

    /// The most resident bytes so far of the process alone.
    pub(super) fn own_peak(&self) -> u64 {
        bytes(&read(self.process, "status"), "VmHWM")
    }

    pub(super) fn resident(&self) -> u64 {
        bytes(&read(self.process, "status"), "VmRSS")
    }

    /// The processor time so far, with that of the children that have ended.
    pub(super) fn cpu(&self) -> Duration {
        let stat = read(self.process, "stat");
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(4);
        let ticks: u32 = times.filter_map(|ticks| ticks.parse::<u32>().ok()).sum();
        Duration::from_secs(1) * ticks / rustix::param::clock_ticks_per_second() as u32
    }
}
