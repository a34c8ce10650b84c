//! `nodewhy fleet`, over real agents and saved reports.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::{
    daemon::Daemon,
    program::{NO_CRI, NO_PROBES, command, file, finish, no_sandbox, path, run},
    support::{journal::have_writer, need::repository, report::Report},
};

#[test]
fn fifty_agents_are_told_apart() {
    if !have_writer() {
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let token = file(&dir, "token", "secret");
    let start = |n: usize| {
        let daemon = Daemon::start(&[NO_PROBES, "--remote-listen=127.0.0.1:0", "--token-file", &token], &[]);
        daemon.log(&[&match n {
            0..=43 => no_sandbox(&format!("calico-node-dk{n:03}").replace(['0', '1', '3'], "x"), "no route to host"),
            44 => NO_CRI.to_owned(),
            _ => "all is well".to_owned(),
        }]);
        daemon.report();
        daemon
    };
    let mut agents: Vec<_> = (0..50).map(start).collect();
    let line =
        |(n, agent): (usize, &Daemon)| format!("n{n} ansible_host={}\n", agent.remote.replace(':', " nodewhy_port="));
    let inventory = file(&dir, "hosts", agents.iter().enumerate().map(line).collect::<String>());
    agents[48].signal(Signal::SIGSTOP);
    agents.pop();

    let fleet = |more: &[&str]| run(&[&["fleet", "-i", &inventory, "--token-file", &token], more].concat());
    let output = fleet(&["--json"]);
    let seen = Report::parse(&output.out).0;
    assert_eq!(
        (output.code, &seen["counts"]),
        (1, &json!({"total": 50, "failing": 45, "unknown": 2, "degraded": 0, "healthy": 3}))
    );
    let causes = seen["causes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["id"], it["nodes"].as_array().unwrap().len(), it["unaffected"]]));
    assert_eq!(
        causes.collect::<Vec<_>>(),
        [
            json!(["registry.unreachable.no-route", 44, ["n44", "n45", "n46", "n47"]]),
            json!(["cri.not-served", 1, null])
        ]
    );
    let text = fleet(&[]).out;
    for line in [
        "CRITICAL  44 of 50 nodes: Cannot reach r.example:5000: no route to host",
        "Not on    n44, n45, n46, n47",
        "n48: it connects, but does not answer in 5 s",
        "n49: cannot connect: connection refused",
        "n44: has cri.not-served, and does not have registry.unreachable.no-route",
    ] {
        assert!(text.contains(line), "{line} is not in {text}");
    }
    let hosts =
        file(&dir, "list", format!("\u{feff}# sound\r\n{}, http://{}/\r\n", agents[45].address, agents[46].address));
    assert_eq!(run(&["fleet", "--hosts-file", &hosts]).out, "fleet of 2: HEALTHY (2 healthy)\n");
    assert_eq!(run(&["fleet", &agents[0].address, "--ignore", "registry"]).code, 0);
}

#[test]
fn saved_reports_count_and_one_that_is_unreadable_is_unknown() {
    let (dir, report) = (tempfile::tempdir().unwrap(), finish(command(&["explain", "--json"]), NO_CRI.as_bytes()).out);
    let of = |node: &str| report.replace("\"node\": \"\"", &format!("\"node\": \"{node}\""));
    file(&dir, "a.json", of("a"));
    file(
        &dir,
        "b/tmp/report.json",
        format!("Authorised use only\r\n{}Connection closed.\r\n", of("b").replace('\n', "\r\n")),
    );
    // From a later agent, which has narrowed the id.
    let later = of("c\\u001b[2J").replace("\"id\": \"cri.not-served\"", "\"new\": 1, \"id\": \"cri.not-served.new\"");
    file(&dir, "c", later.replace("\"subject_kind\": \"", "\"subject_kind\": \"new-"));
    file(&dir, "d.json", "");
    let output = run(&["fleet", path(dir.path())]);
    assert!(
        output.out.starts_with("fleet of 4: FAILING (3 failing, 1 unknown)\nThe oldest of the saved reports is ")
            && output.out.contains(" old.\n\nCRITICAL  3 of 4 nodes"),
        "{}",
        output.out
    );
    assert!(
        ["cri.not-served.new", "On        a, c, b", "d.json: the file is empty"]
            .iter()
            .all(|it| output.out.contains(it)),
        "{}",
        output.out
    );
    for (args, why) in
        [(&["fleet"][..], "no hosts"), (&["fleet", "a b"], "is not a host"), (&["fleet", "./none.json"], "cannot read")]
    {
        assert!(run(args).err.contains(why), "{args:?}");
    }
}

/// A saved report of a node with this name and address, which has the findings of `log`.
fn saved(log: &str, name: &str, address: &str, machine: &str) -> String {
    let mut report = finish(command(&["explain", "--json"]), log.as_bytes()).report().0;
    let control_plane = name == "server";
    report["identity"] =
        serde_json::json!({ "name": name, "addresses": [address], "machine": machine, "control_plane": control_plane });
    report["node"] = name.into();
    report.to_string()
}

const NO_API: &str = r#"E0102 03:04:05.000006 7 kubelet_node_status.go:96] "Unable to register node with API server" err="Post \"https://192.0.2.10:6443/api/v1/nodes\": dial tcp 192.0.2.10:6443: connect: connection refused""#;
const NO_ROOM: &str = r#"{"level":"fatal","ts":"2030-01-02T03:04:05Z","caller":"etcdserver/raft.go:1","msg":"failed to save Raft hard state and entries","error":"write /var/lib/etcd/member/wal/0.wal: no space left on device"}"#;

#[test]
fn workers_that_cannot_reach_a_server_are_effects_of_its_fault_and_of_no_other_nodes() {
    let causes = |server_address: &str, name_of_broken: &str| {
        let dir = tempfile::tempdir().unwrap();
        file(&dir, "s.json", saved(NO_ROOM, name_of_broken, server_address, "s"));
        for n in 1..4 {
            file(
                &dir,
                &format!("w{n}.json"),
                saved(NO_API, &format!("w{n}"), &format!("192.0.2.2{n}"), &n.to_string()),
            );
        }
        let fleet = run(&["fleet", "--json", path(dir.path())]).report().0;
        let shown = |it: &serde_json::Value| format!("{} {}", it["id"], it["effects"][0]["nodes"]).replace('"', "");
        fleet["causes"].as_array().unwrap().iter().map(shown).collect::<Vec<_>>()
    };
    assert_eq!(causes("192.0.2.10", "server"), ["disk.full [w1,w2,w3]"]);
    assert_eq!(causes("192.0.2.9", "server"), ["disk.full [w1,w2,w3]"], "behind a load balancer");
    assert_eq!(causes("192.0.2.9", "worker"), ["apiserver.unreachable null", "disk.full null"]);
}

#[test]
fn explain_links_the_logs_of_a_server_and_its_workers() {
    let log = format!("Jan 02 03:04:05 server etcd[5]: {NO_ROOM}\nJan 02 03:04:06 w1 kubelet[7]: {NO_API}\n");
    let report = finish(command(&["explain", "--json"]), log.as_bytes()).report();
    assert_eq!(
        (report.alarms(), &report.first()["effects"][0]["node"]),
        (vec!["disk.full"], &"w1".into()),
        "{report:?}"
    );
}

#[test]
fn doubles_are_found_and_a_stale_report_or_bundle_is_unknown() {
    let dir = tempfile::tempdir().unwrap();
    let reports = [("a", "192.0.2.1", "m"), ("a", "192.0.2.2", "n"), ("c", "192.0.2.3", "n"), ("c", "192.0.2.3", "n")];
    for (index, (name, address, machine)) in reports.into_iter().enumerate() {
        file(&dir, &format!("{index}.json"), saved(NO_CRI, name, address, machine));
    }
    let told = run(&["fleet", path(dir.path())]).out;
    assert!(
        told.contains("2 of 4 nodes: Several nodes have the name a")
            && told.contains("3 of 4 nodes: Several nodes have the same /etc/machine-id"),
        "{told}"
    );
    assert_eq!(told.matches("Several nodes").count(), 2, "{told}");

    let bundle = repository().join("tests/agent/bundles/v1.tar.gz");
    let stale = run(&["fleet", "--max-age", "2100-01-01T00:00:00Z", path(&bundle)]);
    assert!(stale.code == 3 && stale.out.contains("old, which is more than --max-age"), "{}", stale.out);
    let fresh = run(&["fleet", "--json", "--max-age", "36500d", path(&bundle)]).report().0;
    assert!(fresh["nodes"][0]["age_seconds"].is_u64() && fresh["nodes"][0]["stale"].is_null(), "{fresh:#}");
}

#[test]
fn a_report_that_the_first_release_saved_is_read_whole() {
    let saved = repository().join("tests/agent/reports/findings-v1.json");
    let written = Report::parse(&std::fs::read_to_string(&saved).unwrap());
    let fleet = run(&["fleet", "--json", "--max-age", "36500d", path(&saved)]).report().0;
    assert_eq!(fleet["counts"]["failing"], 1, "{fleet:#}");
    for field in ["id", "subject", "severity", "summary", "explanation", "fix"] {
        assert_eq!(fleet["causes"][0][field], written.first()[field], "{field}");
    }
}
