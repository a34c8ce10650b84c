//! Faults of the agent's own world. Those that need a node are in the lab.

use std::{
    io::{Read, Write},
    net::TcpListener,
    os::unix::net::UnixListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use crate::{
    daemon::Daemon,
    program::{NO_CRI, NO_PROBES, REGISTERED, command, file, path, tool, unshared},
    support::{
        journal::{Line, append, have_writer},
        load::{Load, lines},
        need::{installed, need},
        report::Report,
    },
};

#[test]
#[ignore = "it takes minutes; tests/run --full runs it"]
fn two_hundred_kills_under_load_lose_no_entry_and_count_none_twice() {
    if !have_writer() {
        return;
    }
    let (journal, state) = (Arc::new(tempfile::tempdir().unwrap()), tempfile::tempdir().unwrap());
    let (flags, over) = ([NO_PROBES, "--state-dir", path(state.path())], AtomicBool::new(false));
    let write = || {
        let batches = (0..).step_by(100).take_while(|_| !over.load(Ordering::Relaxed)).map(|start| {
            // Now and then another file, as after a rotation, and an alarm, which has the state saved in mid-run.
            let mut batch: Vec<_> = lines(Load::Storm, start..start + 100).collect();
            batch.push(Line::of("kubelet", if start % 200 == 0 { NO_CRI } else { REGISTERED }));
            append(&journal.path().join(format!("part{}.journal", start / 5000)), &batch);
            std::thread::sleep(Duration::from_millis(400));
        });
        100 * batches.count()
    };
    let saved_at = || state.path().join("state.json").metadata().and_then(|file| file.modified()).ok();
    let (written, saves) = std::thread::scope(|scope| {
        let (writer, mut random) = (scope.spawn(write), fastrand::Rng::with_seed(1));
        let kill = |run| {
            let (before, began) = (saved_at(), Instant::now());
            let daemon = Daemon::start_in(journal.clone(), &flags, &[]);
            // Every fifth run lives until it has saved, however slow the machine is.
            while run % 5 == 0 && saved_at() == before && began.elapsed() < Duration::from_secs(60) {
                std::thread::sleep(Duration::from_millis(10));
            }
            let longest = if random.u8(..8) == 0 { 2000 } else { 400 };
            std::thread::sleep(Duration::from_millis(random.u64(..longest)));
            drop(daemon);
            saved_at()
        };
        let saves: std::collections::BTreeSet<_> = (0..200).map(kill).collect();
        over.store(true, Ordering::Relaxed);
        (writer.join().unwrap(), saves.len())
    });
    let daemon = Daemon::start_in(journal.clone(), &flags, &[]);
    let report = daemon.report();
    assert!(
        saves >= 40 && report.checks("state").starts_with("ok") && !report.checks("state").contains("error"),
        "{saves} {report:?}"
    );
    assert_eq!(daemon.get("/v1/findings?id=registry").first()["count"], written);
}

/// Accepts every connection, and then says nothing, or this and more of the same for ever.
fn babble(mut stream: impl Read + Write + Send + 'static, start: Option<&'static str>) {
    std::thread::spawn(move || match start {
        None => drop(std::io::copy(&mut stream, &mut std::io::sink())),
        Some(start) => {
            let _ = stream.read(&mut [0; 4096]).and_then(|_| stream.write_all(start.as_bytes()));
            while stream.write_all(&[b'a'; 4096]).is_ok() {}
        }
    });
}

#[test]
fn a_runtime_or_registry_that_never_answers_or_never_stops_costs_only_its_own_check() {
    if !have_writer() {
        return;
    }
    for start in [None, Some("HTTP/1.1 200 OK\r\n\r\n"), Some("HTTP/1.1 200 OK\r\nX: ")] {
        let (dir, registry) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (socket, image) = (dir.path().join("cri.sock"), format!("--image={}/a:1", registry.local_addr().unwrap()));
        let runtime = UnixListener::bind(&socket).unwrap();
        std::thread::spawn(move || registry.incoming().flatten().for_each(|stream| babble(stream, start)));
        std::thread::spawn(move || runtime.incoming().flatten().for_each(|stream| babble(stream, start)));
        let daemon = Daemon::start(&["--disable=units,kubelet,fsync", "--cri-endpoint", path(&socket), &image], &[]);
        daemon.log(&[crate::http::CRASH]);
        daemon.request("POST", "/v1/check", &[]);
        let is_judged = |report: &Report, name| {
            !report.checks(name).contains("first round") && !report.checks(name).contains("ok: ")
        };
        let report = daemon.until(|report| is_judged(report, "cri") && is_judged(report, "registry"));
        assert!(report.ids().contains(&"pod.crash-loop") && report.0["status"] != "healthy", "{report:?}");
    }
}

#[test]
fn a_clock_that_steps_by_years_ends_nothing_and_keeps_nothing_from_ending() {
    let Some(root) = installed("root/usr/lib") else { return };
    let library = glob::glob(&format!("{}/*/faketime/libfaketime.so.1", path(&root))).unwrap().next().unwrap().unwrap();
    let dir = tempfile::tempdir().unwrap();
    let clock = file(&dir, "clock", "+0");
    let faked = [
        ("LD_PRELOAD", path(&library)),
        ("FAKETIME_TIMESTAMP_FILE", &clock),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
    ];
    let daemon = Daemon::start(&[NO_PROBES], &faked);
    let year = |report: &Report| report.0["generated_at"].as_str().unwrap()[..4].parse::<i64>().unwrap();
    let (today, mut step) = (year(&daemon.report()), 0);
    for years in [5, -20] {
        let log = |text, years: i64| {
            let line = Line::of("kubelet", text);
            append(
                &daemon.journal(),
                &[Line { realtime: line.realtime.saturating_add_signed(years * 31_536_000_000_000), ..line }],
            );
        };
        log(NO_CRI, step);
        daemon.report();
        std::fs::rename(file(&dir, "next", format!("{years:+}y")), &clock).unwrap();
        step = years;
        log("all is well", step);
        assert_eq!(daemon.until(|report| (year(report) - today - years).abs() <= 1).ids(), ["cri.not-served"]);
        log(REGISTERED, step);
        assert!(daemon.report().ids().is_empty());
    }
    assert_eq!(daemon.history(), ["cri.not-served recovery"]);
}

/// The limit is that of a user namespace of its own.
#[test]
fn with_no_inotify_watch_left_it_polls() {
    if !have_writer() || !need(tool("unshare", &["-Ur", "true"], "").0 == 0, "user namespaces") {
        return;
    }
    for limit in ["watches", "instances"] {
        let dir = Arc::new(tempfile::tempdir().unwrap());
        let own = command(&["serve", NO_PROBES, "--listen=127.0.0.1:0", "--journal-dir", path(dir.path())]);
        let setup = format!("echo 0 >/proc/sys/user/max_inotify_{limit}");
        let daemon = Daemon::of(unshared(&["-Ur"], &setup, &own), dir);
        daemon.log(&["all is well"]);
        daemon.until(|report| {
            report.checks("journal").contains("looking every second") && report.0["status"] == "healthy"
        });
        daemon.log(&[NO_CRI]);
        crate::support::report::eventually(
            || Report(daemon.said.lock().unwrap().contains("opened critical").into()),
            |said| said.0 == true,
        );
    }
}
