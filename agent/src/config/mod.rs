//! Settings: the defaults, then the config file, then the flags.

mod files;
mod values;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{catalogue::line_at, diagnosis::Settings, model::report::Mode, names::set};
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
pub use files::read_tokens;
use serde::Deserialize;
pub use values::Choice;
pub use values::{ConditionType, CriEndpoint, Listen, Pause, Since, Span};
use values::{choice, one_or_many};

use crate::{
    host::read_text,
    model::{FindingId, ImageRef, Language, Mute, Severity, Stage},
};

const DEFAULT_PATH: &str = "/etc/nodewhy/config.toml";
const VERSION: u32 = 1;
pub const DEFAULT_PORT: u16 = 20260;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    version: u32,
    #[serde(alias = "journal_dir")]
    pub journal_dir: Option<PathBuf>,
    #[serde(alias = "pod_log_dir")]
    pub pod_log_dir: Option<PathBuf>,
    #[serde(alias = "cri_endpoint")]
    pub cri_endpoint: Option<CriEndpoint>,
    #[serde(deserialize_with = "one_or_many")]
    pub image: Vec<ImageRef>,
    #[serde(alias = "fsync_dir", deserialize_with = "one_or_many")]
    pub fsync_dir: Vec<PathBuf>,
    #[serde(deserialize_with = "one_or_many")]
    pub unit: Vec<String>,
    #[serde(deserialize_with = "choice")]
    pub expect: Option<Stage>,
    #[serde(deserialize_with = "one_or_many")]
    pub disable: Vec<ProbeName>,
    pub offline: bool,
    pub listen: Listen,
    #[serde(alias = "state_dir")]
    pub state_dir: Option<PathBuf>,
    #[serde(alias = "remote_listen")]
    pub remote_listen: Option<Listen>,
    #[serde(alias = "token_file")]
    pub token_file: Option<PathBuf>,
    #[serde(alias = "tls_cert")]
    pub tls_cert: Option<PathBuf>,
    #[serde(alias = "tls_key")]
    pub tls_key: Option<PathBuf>,
    #[serde(alias = "client_ca")]
    pub client_ca: Option<PathBuf>,
    #[serde(alias = "allow_unauthenticated")]
    pub allow_unauthenticated: bool,
    pub kubernetes: bool,
    pub kubeconfig: Option<PathBuf>,
    pub conditions: BTreeMap<ConditionType, Vec<FindingId>>,
    pub timeout: Pause,
    #[serde(alias = "stable_for")]
    pub stable_for: Option<Pause>,
    pub json: bool,
    /// Only `--lang` and `--all` set these two.
    #[serde(skip)]
    pub lang: Option<Language>,
    #[serde(skip)]
    pub all: bool,
    #[serde(deserialize_with = "choice")]
    pub format: Option<Format>,
    #[serde(alias = "fail_on", deserialize_with = "choice")]
    pub fail_on: Option<Severity>,
    #[serde(deserialize_with = "one_or_many")]
    pub ignore: Vec<FindingId>,
    mute: Vec<Mute>,
    #[serde(alias = "rules_dir")]
    pub rules_dir: Option<PathBuf>,
    pub backlog: u64,
    pub system_namespaces: Vec<String>,
    pub interval: BTreeMap<ProbeName, Span>,
    pub fsync: FsyncLimits,
}

impl Default for Config {
    fn default() -> Self {
        let system_namespaces = ["kube-system", "kube-flannel", "calico-system", "tigera-operator", "cilium"];
        Self {
            version: VERSION,
            journal_dir: None,
            pod_log_dir: None,
            cri_endpoint: None,
            image: Vec::new(),
            fsync_dir: Vec::new(),
            unit: Vec::new(),
            expect: None,
            disable: Vec::new(),
            offline: false,
            listen: Listen(([127, 0, 0, 1], DEFAULT_PORT).into()),
            state_dir: None,
            remote_listen: None,
            token_file: None,
            tls_cert: None,
            tls_key: None,
            client_ca: None,
            allow_unauthenticated: false,
            kubernetes: false,
            kubeconfig: None,
            conditions: BTreeMap::new(),
            timeout: Pause(Duration::from_secs(300)),
            stable_for: None,
            json: false,
            lang: None,
            all: false,
            format: None,
            fail_on: None,
            ignore: Vec::new(),
            mute: Vec::new(),
            rules_dir: None,
            backlog: 250_000,
            system_namespaces: system_namespaces.map(str::to_owned).into(),
            interval: BTreeMap::new(),
            fsync: FsyncLimits::default(),
        }
    }
}

impl Choice for Format {
    const OFFERED: &[Self] = &[Self::Text, Self::Json, Self::Markdown];
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Text,
    Json,
    /// To paste into a bug tracker
    Markdown,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct FsyncLimits {
    pub info_p99: Span,
    pub warning_median: Span,
    pub warning_p99: Span,
    pub warning_rounds: u32,
    pub hang: Span,
}

impl Default for FsyncLimits {
    fn default() -> Self {
        let ms = |ms| Span(Duration::from_millis(ms));
        Self { info_p99: ms(10), warning_median: ms(50), warning_p99: ms(100), warning_rounds: 3, hang: ms(5000) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, ValueEnum, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ProbeName {
    Units,
    Cri,
    Kubelet,
    Pods,
    Registry,
    Fsync,
    Runtime,
    Etcd,
    Apiserver,
    Certs,
    Network,
    Addresses,
    Firewall,
    Links,
    Services,
    Peers,
    Host,
    Ports,
    Disk,
    Limits,
    Inotify,
    Pressure,
    Mounts,
    Boot,
    Changes,
    Restart,
}

impl ProbeName {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Where the logs are that do not go to the journal.
#[derive(Clone, Debug)]
pub struct LogPlaces {
    pub pods: PathBuf,
    /// That of k3s or rke2.
    pub data_dir: Option<PathBuf>,
}

impl Config {
    /// Reads the named file, or else the default one if there is one.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let path = named.unwrap_or(Path::new(DEFAULT_PATH));
        let text = match read_text(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => {
                return Ok(Self::default());
            }
            text => text.with_context(|| format!("cannot read the config file {}", path.display()))?,
        };
        // A newer file has keys that this version lacks, and its version is the better explanation.
        let version = text.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
        if let Some(version) = version.filter(|version| *version != i64::from(VERSION)) {
            bail!("{}: version {version} is unknown; this nodewhy reads version {VERSION}", path.display());
        }
        toml::from_str(&text).map_err(|error| {
            let line = line_at(&text, error.span().map_or(0, |span| span.start));
            anyhow!("{}:{line}: {}", path.display(), error.message())
        })
    }

    pub fn journal_roots(&self) -> Vec<PathBuf> {
        self.journal_dir
            .clone()
            .map_or_else(|| vec!["/run/log/journal".into(), "/var/log/journal".into()], |dir| vec![dir])
    }

    /// Until discovery has found the node's own.
    pub fn log_places(&self) -> LogPlaces {
        LogPlaces { pods: self.pod_log_dir.clone().unwrap_or_else(|| "/var/log/pods".into()), data_dir: None }
    }

    /// Where a command looks for the daemon's state.
    pub fn saved_state_dir(&self) -> &Path {
        self.state_dir.as_deref().unwrap_or(Path::new("/var/lib/nodewhy"))
    }

    pub fn wants_json(&self) -> bool {
        self.format.map_or(self.json, |format| format == Format::Json)
    }

    /// The services whose lines are read, by their names without `.service`.
    pub fn followed_units(&self) -> std::collections::BTreeSet<String> {
        set::FOLLOWED_UNITS.iter().map(|unit| (*unit).to_owned()).chain(self.unit.iter().cloned()).collect()
    }

    pub fn diagnosis_settings(&self, mode: Mode, node: String) -> Settings {
        Settings { mode, node, expect: self.expect, mutes: self.mutes() }
    }

    pub fn mutes(&self) -> Vec<Mute> {
        self.mute.iter().cloned().chain(self.ignore.iter().cloned().map(Mute::from)).collect()
    }

    /// What a user names is required to work.
    pub fn verify_for_node(&mut self) -> Result<()> {
        let named = self.journal_dir.iter_mut().map(|dir| ("journal-dir", dir));
        let named = named.chain(self.pod_log_dir.iter_mut().map(|dir| ("pod-log-dir", dir)));
        for (key, dir) in named.chain(self.fsync_dir.iter_mut().map(|dir| ("fsync-dir", dir))) {
            let metadata = dir.metadata().with_context(|| format!("{key} {}", dir.display()))?;
            ensure!(metadata.is_dir(), "{key} {}: not a directory", dir.display());
            *dir = std::path::absolute(&dir)?;
        }
        for unit in &mut self.unit {
            *unit = unit.trim_end_matches(".service").to_owned();
            let is_name = unit.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":-_.@\\".contains(&byte));
            ensure!(is_name && !unit.is_empty(), "unit {unit:?}: not the name of a service");
            ensure!(unit != "nodewhy", "unit nodewhy: the agent does not diagnose its own lines");
        }
        ensure!(
            self.backlog > 0 && self.fsync.warning_rounds > 0,
            "backlog and fsync.warning-rounds must be at least 1"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_of_the_first_release_still_loads() {
        let config: Config = toml::from_str(include_str!("../../../tests/agent/config/v1.toml")).unwrap();
        assert_eq!((config.mutes().len(), config.interval.len(), config.expect), (2, 16, Some(Stage::Network)));
    }

    /// This file shows each key.
    #[test]
    fn the_sample_loads_with_every_line_switched_on() {
        let sample = include_str!("../../../packaging/config.toml");
        let lines =
            sample.lines().map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
        let config: Config = toml::from_str(&lines.collect::<Vec<_>>().join("\n")).unwrap();
        assert_eq!(
            (config.mutes().len(), config.interval.len(), config.expect),
            (2, ProbeName::value_variants().len(), Some(Stage::Network))
        );
        let (shown, default) = (config, Config::default());
        assert_eq!(
            format!("{:?}", (shown.fsync, shown.backlog, shown.listen)),
            format!("{:?}", (default.fsync, default.backlog, default.listen))
        );
        assert_eq!(shown.system_namespaces, default.system_namespaces);
    }
}
