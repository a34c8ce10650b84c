//! `nodewhy history`, and `since`.

use nix::sys::signal::Signal;

use crate::{
    daemon::Daemon,
    program::{NO_CRI, REGISTERED, file, path, run},
    support::{need::repository, report::Report},
};

#[test]
fn the_daemon_its_state_file_and_a_saved_answer_tell_the_same() {
    let state = tempfile::tempdir().unwrap();
    let Some(mut daemon) = Daemon::healthy(&["--state-dir", path(state.path())]) else { return };
    for _ in 0..3 {
        daemon.log(&[NO_CRI]);
        daemon.report();
        daemon.log(&[REGISTERED]);
        daemon.report();
    }
    let answer = daemon.get("/v1/history?since=1d");
    assert_eq!((answer.ids(), &answer.first()["times"]), (vec!["cri.not-served"], &3.into()));
    assert!(daemon.get("/v1/history?since=2999-01-01T00:00:00+08:00").ids().is_empty());
    assert_eq!(daemon.request("GET", "/v1/history?since=lately", &[]).0, 400);

    let listen = format!("--listen={}", daemon.address);
    let of_node = ["history", &listen, "--state-dir", path(state.path())];
    assert_eq!(Report::parse(&run(&[&of_node[..], &["--json"]].concat()).out).0["findings"], answer.0["findings"]);
    daemon.signal(Signal::SIGTERM);
    daemon.child.wait().unwrap();
    let saved = file(&state, "saved.json", format!("\u{feff}{}", answer.0));
    for args in [&of_node[..], &["history", path(state.path())], &["history", &saved]] {
        let told = run(args).out;
        assert!(told.contains(": 1 incident\n") && told.contains("in which it came 3 times"), "{args:?}: {told}");
    }
}

#[test]
fn released_files_are_told_and_anything_else_is_refused() {
    let told = run(&["history", "--all", path(&repository().join("tests/agent/state/v1.json"))]).out;
    assert!(told.contains(": 3 incidents\n") && told.contains("no route to host"), "{told}");
    let told = run(&["history", "--lang=zh-CN", path(&repository().join("tests/agent/state/v2.json"))]).out;
    assert!(told.contains("没有到主机的路由") && told.contains("`maxPods`") && told.contains("节点已开机"), "{told}");
    for name in ["reports/history-v1.json", "bundles/v1-with-host.tar.gz"] {
        let told = run(&["history", path(&repository().join("tests/agent").join(name))]).out;
        assert!(told.contains(": 1 incident\n") && told.contains("no route to host"), "{name}: {told}");
    }
    let dir = tempfile::tempdir().unwrap();
    for (args, why) in [
        (&["history", &file(&dir, "a.log", "a line")][..], "it is not a bundle, a state file or a history"),
        (&["history", "--listen=127.0.0.1:1", "--state-dir", path(dir.path())], "no daemon answers"),
        (&["history", "--since=lately"], "not a duration such as 2h"),
    ] {
        let output = run(args);
        assert!(output.code == 2 && output.err.contains(why), "{args:?}: {}", output.err);
    }
}
