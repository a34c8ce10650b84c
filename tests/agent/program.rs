//! Runs the program, cut off from the machine's own config, bus and runtime.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use tempfile::TempDir;

use crate::support::report::Report;

/// A well-formed kubelet error that is critical at once.
pub const NO_CRI: &str = r#"E0102 03:04:05.000006 7 run.go:74] "command failed" err="failed to run Kubelet: validate CRI v1 runtime API for endpoint \"unix:///run/c.sock\": rpc error: code = Unimplemented desc = unknown service runtime.v1.RuntimeService""#;
/// And the line that ends it.
pub const REGISTERED: &str = r#""Successfully registered node" node="node1""#;
pub const NO_PROBES: &str = "--disable=units,cri,kubelet,registry,fsync";
/// These would report on the machine that runs the tests.
const OF_THE_MACHINE: &str = "--disable=pods,addresses,runtime,etcd,apiserver,certs,network,firewall,links,services,peers,host,ports,disk,limits,inotify,pressure,mounts,boot,changes,restart";

pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Output {
    pub fn report(&self) -> Report {
        assert_ne!(self.code, 2, "{}", self.err);
        Report::parse(&self.out)
    }
}

/// Unless the test names one, the folder for pod logs is one that has none.
pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodewhy"));
    command
        .args(args)
        .env("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/nonexistent")
        .env("TZ", "UTC")
        .env_remove("LC_ALL")
        .env_remove("LC_MESSAGES")
        .env_remove("LANG")
        .env_remove("NOTIFY_SOCKET")
        .env_remove("STATE_DIRECTORY");
    if !args.contains(&"--config") {
        command.arg("--config=/dev/null");
    }
    if !args.contains(&"--pod-log-dir") && matches!(args[0], "serve" | "check" | "wait" | "bundle") {
        command.arg(concat!("--pod-log-dir=", env!("CARGO_MANIFEST_DIR"), "/core/rules"));
    }
    command.args(matches!(args[0], "serve" | "check" | "wait" | "bundle").then_some(OF_THE_MACHINE));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The same command under `unshare`, after the script `setup` has run in the new namespaces.
pub fn unshared(flags: &[&str], setup: &str, command: &Command) -> Command {
    let mut outer = Command::new("unshare");
    outer.args(flags).args(["sh", "-ec", &format!("{setup}\nexec \"$@\""), "sh"]);
    outer.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    outer.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    outer
}

pub fn finish(mut command: Command, input: &[u8]) -> Output {
    let mut child = command.spawn().unwrap();
    // It may refuse the input before it has read it all.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

pub fn run(args: &[&str]) -> Output {
    finish(command(args), b"")
}

pub fn explain(input: impl AsRef<[u8]>) -> Report {
    finish(command(&["explain", "--json"]), input.as_ref()).report()
}

pub fn path(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Writes a file below `dir`, and returns its path.
pub fn file(dir: &TempDir, name: &str, content: impl AsRef<[u8]>) -> String {
    let at = dir.path().join(name);
    std::fs::create_dir_all(at.parent().unwrap()).unwrap();
    std::fs::write(&at, content).unwrap();
    path(&at).to_owned()
}

/// The kubelet's line for a system pod whose sandbox image it cannot pull, for this reason.
pub fn no_sandbox(pod: &str, reason: &str) -> String {
    format!(
        r#"E0102 03:04:05.000006 7 kuberuntime_sandbox.go:72] "Failed to create sandbox for pod" err="rpc error: code = Unknown desc = failed to get sandbox image \"r.example:5000/pause:3.9\": failed to pull image \"r.example:5000/pause:3.9\": failed to do request: Head \"https://r.example:5000/v2/pause/manifests/3.9\": dial tcp 192.0.2.40:5000: connect: {reason}" pod="kube-system/{pod}""#
    )
}

/// Runs another program, and returns its exit status and all that it printed.
pub fn tool(program: impl AsRef<std::ffi::OsStr>, args: &[&str], input: &str) -> (i32, String) {
    let mut command = Command::new(program);
    command
        .args(args)
        .env("no_proxy", "*")
        .env("NO_PROXY", "*")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let output = finish(command, input.as_bytes());
    (output.code, output.out + &output.err)
}
