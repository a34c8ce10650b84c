//! What has changed, of the things that the node's components depend on. It raises no finding, and gives others leads.

mod files;
mod network;
mod packages;
mod settings;
mod watched;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::booting;
use crate::{
    discovery::Node,
    host::wall_time,
    model::{
        Round,
        change::{Action, ChangeKind, Difference, RecordedChange},
        report::Outcome,
    },
};

/// How things stood at the last look. It is a part of the state file.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    /// Absent before the first look.
    taken_at: Option<Timestamp>,
    files: BTreeMap<PathBuf, files::FileState>,
    network: network::Network,
    kernel: Option<String>,
    packages: packages::Position,
}

pub type SharedInventory = Arc<Mutex<Inventory>>;

pub fn look(shared: &SharedInventory, node: &Node, round: &mut Round) {
    // On a copy, since a save must not wait for a disk that hangs here.
    let mut inventory = shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let now = wall_time();
    let last_look = inventory.taken_at.replace(now);
    let changes = &mut round.changes;
    changes.extend(files::compare(&mut inventory.files, &node.host, watched::all(node), last_look));
    // Otherwise each boot would show every address as removed, and then as added.
    if !booting::is_network_starting(node) {
        changes.extend(network::compare(&mut inventory.network, network::Network::of(&node.host), last_look, now));
    }
    changes.extend(packages::read(&mut inventory.packages, &node.host, now));
    changes.extend(kernel(&mut inventory.kernel, node));
    round.check(
        "probe",
        Outcome::Ok,
        format!("{} files, the packages, the addresses and the kernel", inventory.files.len()),
    );
    *shared.lock().unwrap_or_else(PoisonError::into_inner) = inventory;
}

fn kernel(known: &mut Option<String>, node: &Node) -> Option<RecordedChange> {
    let release = node.host.read("/proc/sys/kernel/osrelease")?.trim().to_owned();
    let earlier = known.replace(release.clone()).filter(|earlier| *earlier != release)?;
    let version =
        Difference { name: "version".to_owned(), action: Action::Changed, from: Some(earlier), to: Some(release) };
    let change =
        RecordedChange::new(node.host.boot_time()?, ChangeKind::Kernel, "kernel", Action::Changed, &["kernel".into()]);
    Some(RecordedChange { differences: vec![version], ..change })
}

/// Reads the bytes as a file of each format, and as a package manager's log.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    use settings::{Format, Settings};
    let text = String::from_utf8_lossy(bytes);
    for settings in
        [Format::Yaml, Format::Toml, Format::Assignments].into_iter().filter_map(|it| Settings::parse(it, &text))
    {
        settings.differences_from(&Settings::default());
    }
    for line in text.lines() {
        packages::parse(line, Timestamp::UNIX_EPOCH);
    }
}
