//! Runs the probes: each on its own schedule, under its deadline, and never twice at once.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, PoisonError},
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use super::{lock::lock, shared::Shared};
use crate::host::now;
use crate::{
    config::{Config, ProbeName},
    diagnosis::Request,
    discovery::{Discovery, Node, Watch},
    model::{Round, SECOND, Sign, Vital, brief, report::Outcome},
    probes::{Pace, Probe, Wake, booting},
};

/// Requests to probe that come within this time of each other share one round.
const SHARED_ROUND: Duration = Duration::from_secs(2);
const DISCOVERY_DEADLINE: Duration = Duration::from_secs(3);
/// After a unit starts or stops or a file changes, so that a burst of such events makes one round.
const SETTLE: Duration = Duration::from_secs(1);
const FIRST_ROUND: Duration = Duration::from_millis(500);
/// More than one probe has open at once.
const SPARE_DESCRIPTORS: usize = 12;
const LATELY: Duration = Duration::from_secs(30);
/// A routine round takes the node as it was found this long ago. A change or a fault has it found anew.
const STILL_GOOD: Duration = Duration::from_secs(55);
const FAILING_IMAGE_LIMIT: usize = 6;
const REMOTE_GAP: Duration = Duration::from_secs(5);
/// A new fault in the logs brings a round at once and another after this time, since the kubelet takes 10 s to put it
/// in the Node. However many faults there are, they bring no more than two rounds in this time.
const SECOND_LOOK: Duration = Duration::from_secs(15);

struct Slot {
    name: ProbeName,
    pace: Pace,
    vitals: &'static [Vital],
    probe: Mutex<(Box<dyn Probe>, Option<LastRound>)>,
}

#[derive(Clone, Copy)]
struct LastRound {
    began: Instant,
    amiss: bool,
}

/// The node as discovery found it.
struct Found {
    node: Arc<Node>,
    began: Instant,
}

struct Discoverer {
    discovery: Discovery,
    found: Option<Found>,
    /// Only a daemon has one.
    watch: Option<notify::Result<Watch>>,
}

pub struct Prober {
    shared: Arc<Shared>,
    made: Instant,
    slots: Vec<Slot>,
    discoverer: Mutex<Discoverer>,
    last_demand: std::sync::Mutex<Option<Instant>>,
    unit_events: watch::Sender<()>,
    changes: watch::Sender<()>,
    /// How many probes have not finished a round yet.
    unstarted: watch::Sender<usize>,
}

/// A file that cannot be opened looks like one that is missing, and a socket like one that nobody listens on.
fn spare_descriptors() -> Result<(), String> {
    use std::os::fd::AsFd;
    let held: Result<Vec<_>, _> =
        (0..SPARE_DESCRIPTORS).map(|_| std::io::stderr().as_fd().try_clone_to_owned()).collect();
    held.map(drop).map_err(|error| format!("the agent cannot look: {error}"))
}

fn is_amiss(round: &Round) -> bool {
    round.inconclusive
        || round.is_provisional
        || round.checks.iter().any(|check| check.result == Outcome::Failed)
        || round.vitals.iter().any(|reading| reading.sign == Sign::NotSeenWorking)
}

fn leave_unseen(vitals: &[Vital], detail: &str, round: &mut Round) {
    for vital in vitals {
        round.vital(*vital, Sign::NotSeenWorking, detail);
    }
}

async fn look(slot: &Slot, probe: &mut dyn Probe, node: &Result<Arc<Node>, String>) -> Round {
    let name = slot.name.as_str();
    let look = async {
        let node = node.as_ref().map_err(String::clone)?;
        spare_descriptors()?;
        let mut round = Round { context: node.context(), ..Round::new(name, node.time) };
        // Asked first, since the boot goes on while the probe looks.
        let is_too_early = booting::is_too_early(slot.name, node);
        let work = async {
            probe.look(node, &mut round).await;
            if is_too_early {
                booting::make_mild(&mut round);
            }
        };
        let guarded = AssertUnwindSafe(work).catch_unwind();
        match timeout(slot.pace.deadline, guarded).await {
            Ok(Ok(())) => spare_descriptors().map(|()| round),
            Ok(Err(_)) => Err("it failed with an internal error".to_owned()),
            Err(_) => Err(format!("it did not finish in {}", brief(slot.pace.deadline))),
        }
    };
    look.await.unwrap_or_else(|why: String| {
        let mut round = Round { inconclusive: true, blind: slot.name == ProbeName::Cri, ..Round::new(name, now()) };
        round.check("probe", Outcome::Error, why);
        round
    })
}

impl Prober {
    pub fn new(config: Arc<Config>, probes: Vec<Box<dyn Probe>>, shared: Arc<Shared>) -> Arc<Self> {
        let mut slots = Vec::new();
        for probe in probes {
            let (name, mut pace, vitals) = (probe.name(), probe.pace(), probe.vitals());
            let mut round = Round { inconclusive: true, ..Round::new(name.as_str(), now()) };
            if config.disable.contains(&name) {
                round.check("probe", Outcome::Skipped, "disabled");
            } else {
                round.check("probe", Outcome::Error, "its first round has not finished");
                leave_unseen(vitals, "its probe has not finished a round yet", &mut round);
                // Without its verdict on the runtime, the node cannot be called healthy.
                round.blind = name == ProbeName::Cri;
                if let Some(interval) = config.interval.get(&name) {
                    pace = pace.fixed(interval.0);
                }
                slots.push(Slot { name, pace, vitals, probe: Mutex::new((probe, None)) });
            }
            shared.diagnosis().apply(round.into());
        }
        Arc::new(Self {
            shared,
            made: Instant::now(),
            discoverer: Mutex::new(Discoverer { discovery: Discovery::new(config), found: None, watch: None }),
            last_demand: std::sync::Mutex::default(),
            unit_events: watch::Sender::new(()),
            changes: watch::Sender::new(()),
            unstarted: watch::Sender::new(slots.len()),
            slots,
        })
    }

    pub fn keep_running(self: &Arc<Self>) {
        let (start, senders) = (Instant::now(), [self.unit_events.clone(), self.changes.clone()]);
        if let Ok(mut discoverer) = self.discoverer.try_lock() {
            discoverer.watch = Some(Watch::new(move || senders.iter().for_each(|sender| sender.send_replace(()))));
        }
        for index in 0..self.slots.len() {
            let prober = self.clone();
            tokio::spawn(async move { prober.repeat(&prober.slots[index], start).await });
        }
    }

    async fn repeat(&self, slot: &Slot, mut since: Instant) {
        let mut events = if slot.pace.wake == Wake::Unit { &self.unit_events } else { &self.changes }.subscribe();
        let mut faults = self.shared.new_faults.subscribe();
        let follows_faults = !slot.vitals.is_empty() || slot.pace.wake == Wake::Unit;
        let mut second_look = None;
        let (mut failures, mut is_routine) = (0u32, false);
        loop {
            let began = Instant::now();
            failures = if self.run(slot, since, is_routine).await { failures.saturating_add(1) } else { 0 };
            let mut pause = slot.pace.pause(failures);
            is_routine = failures == 0 && !slot.pace.is_fixed;
            if pause >= LATELY && !slot.pace.remote && !slot.pace.is_fixed {
                // On a common beat, so that the agent wakes once for all that are due.
                pause -= Duration::from_millis((self.made.elapsed().as_millis() % LATELY.as_millis()) as u64);
            }
            // A file that is written all the time must not have a registry asked all the time.
            let settle =
                || SETTLE.max(if slot.pace.remote { REMOTE_GAP.saturating_sub(began.elapsed()) } else { SETTLE });
            let after_event = async {
                let _ = events.changed().await;
                sleep(settle()).await;
                events.mark_unchanged();
            };
            let after_fault = async {
                // Through a copy, so that the news is not lost if another branch ends this wait.
                let _ = faults.clone().changed().await;
                sleep(settle()).await;
                faults.mark_unchanged();
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = after_event, if slot.pace.wake != Wake::Never => (failures, is_routine) = (0, false),
                () = after_fault, if follows_faults && second_look.is_none() => {
                    second_look = Some(Instant::now() + SECOND_LOOK);
                    is_routine = false;
                }
                () = sleep_until(second_look.unwrap_or(began)), if second_look.is_some() => {
                    second_look = None;
                    is_routine = false;
                }
            }
            // Probes that fall due together share one discovery.
            since = Instant::now() - (pause.min(SETTLE) / 4);
        }
    }

    pub fn units_changed(&self) {
        self.unit_events.send_replace(());
    }

    /// Waits for each probe's first round, but only in the agent's first moment.
    pub async fn first_round(&self) {
        let _ = timeout_at(self.made + FIRST_ROUND, self.unstarted.subscribe().wait_for(|count| *count == 0)).await;
    }

    /// Gives up on the probes that have not finished within `patience`, and leaves them running.
    pub async fn run_all(self: &Arc<Self>, patience: Duration) {
        let since = {
            let mut last = self.last_demand.lock().unwrap_or_else(PoisonError::into_inner);
            let recent = last.filter(|last| last.elapsed() < SHARED_ROUND);
            *last.insert(recent.unwrap_or_else(Instant::now))
        };
        let prober = self.clone();
        // In a task of its own, so that a client that hangs up does not cut the round short.
        let all =
            tokio::spawn(async move { join_all(prober.slots.iter().map(|slot| prober.run(slot, since, false))).await });
        let _ = timeout(patience, all).await;
    }

    /// Makes sure that a round has run that began no earlier than `since`. Returns whether it saw anything amiss.
    async fn run(&self, slot: &Slot, since: Instant, is_routine: bool) -> bool {
        let (probe, last) = &mut *slot.probe.lock().await;
        if let Some(last) = last.filter(|last| last.began >= since) {
            return last.amiss;
        }
        let (began, asked) = (Instant::now(), now().tick);
        let earlier = began.checked_sub(STILL_GOOD).filter(|_| is_routine);
        let mut node = self.discover(earlier.unwrap_or(since)).await;
        let mut round = look(slot, &mut **probe, &node).await;
        if earlier.is_some() && is_amiss(&round) && asked - round.time.tick > SECOND {
            node = self.discover(since).await;
            round = look(slot, &mut **probe, &node).await;
        }
        // A unit that was restarted during the look did not answer, though the node that was found says that it runs.
        if slot.pace.wake == Wake::Unit && is_amiss(&round) && !round.sightings.is_empty() {
            let newer = self.discover(Instant::now()).await;
            if matches!((&node, &newer), (Ok(node), Ok(newer)) if !node.unit_states().eq(newer.unit_states())) {
                round = look(slot, &mut **probe, &newer).await;
            }
        }
        if let Some(store) = self.shared.store.get().filter(|_| !round.changes.is_empty()) {
            store.request(false);
        }
        if round.inconclusive {
            leave_unseen(slot.vitals, "its probe could not finish", &mut round);
        }
        let amiss = is_amiss(&round);
        self.shared.meters.note(&round, began.elapsed());
        self.shared.diagnosis().apply(round.into());
        self.shared.changed.notify_one();
        if last.replace(LastRound { began, amiss }).is_none() {
            self.unstarted.send_modify(|count| *count -= 1);
        }
        amiss
    }

    /// The node as it was found lately.
    pub async fn node(&self) -> Result<Arc<Node>, String> {
        self.discover(Instant::now().checked_sub(LATELY).unwrap_or_else(Instant::now)).await
    }

    /// The node as it was no earlier than `since`.
    async fn discover(&self, since: Instant) -> Result<Arc<Node>, String> {
        let look = async {
            let Discoverer { discovery, found, watch } = &mut *self.discoverer.lock().await;
            if let Some(found) = found.as_ref().filter(|found| found.began >= since) {
                return Ok(found.node.clone());
            }
            spare_descriptors()?;
            let (began, time) = (Instant::now(), now());
            let requests = self.shared.diagnosis().requests(time.tick);
            let images = requests.into_iter().filter_map(|request| match request {
                Request::Image(image) => Some(image),
                Request::LastRun { .. } => None,
            });
            let failing = images.take(FAILING_IMAGE_LIMIT).collect();
            let node = discovery.look(time, failing, found.as_ref().map(|found| found.node.clone())).await;
            let node = Arc::new(node.map_err(|error| format!("discovery failed: {error}"))?);
            *lock(&self.shared.log_places) = node.log_places();
            *lock(&self.shared.identity) = Some(node.identity.clone());
            let mut round = Round { checks: node.checks(), ..Round::new("discovery", time) };
            let unwatched = watch.as_mut().and_then(|watch| match watch {
                Ok(watch) => watch.renew(node.settings_paths()).err().map(|error| error.to_string()),
                Err(error) => Some(error.to_string()),
            });
            if let Some(why) = unwatched {
                round.check("inotify", Outcome::Error, format!("{why}; a changed file shows only at the next round"));
            }
            self.shared.diagnosis().apply(round.into());
            if found
                .replace(Found { node: node.clone(), began })
                .is_some_and(|old| old.node.outline() != node.outline())
            {
                self.changes.send_replace(());
            }
            Ok(node)
        };
        timeout(DISCOVERY_DEADLINE, look).await.unwrap_or_else(|_| Err("discovery did not finish in time".to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::BoxFuture;

    use super::*;
    use crate::{
        catalogue::Catalogue,
        model::{VitalState, report::Mode},
    };

    struct Scripted(ProbeName, fn(&mut Round) -> BoxFuture<'_, ()>);

    impl Probe for Scripted {
        fn name(&self) -> ProbeName {
            self.0
        }

        fn pace(&self) -> Pace {
            Pace { deadline: Duration::from_millis(50), ..Pace::service(0) }
        }

        fn vitals(&self) -> &'static [Vital] {
            if self.0 == ProbeName::Disk { &[Vital::Storage] } else { &[] }
        }

        fn look<'a>(&'a mut self, _: &'a Arc<Node>, round: &'a mut Round) -> BoxFuture<'a, ()> {
            self.1(round)
        }
    }

    #[tokio::test]
    async fn a_probe_that_hangs_or_panics_costs_only_its_own_entry() {
        let probes: Vec<Box<dyn Probe>> = vec![
            Box::new(Scripted(ProbeName::Certs, |_| std::future::pending().boxed())),
            Box::new(Scripted(ProbeName::Disk, |_| async { panic!("on purpose") }.boxed())),
            Box::new(Scripted(ProbeName::Host, |round| async { round.check("a", Outcome::Ok, "sound") }.boxed())),
        ];
        let config = Arc::new(Config::default());
        let shared = Arc::new(Shared::new(&config, Catalogue::load(Vec::new()).into(), Mode::Check, "00".to_owned()));
        Prober::new(config, probes, shared.clone()).run_all(Duration::from_secs(60)).await;
        let checks = shared.diagnosis().conclude(0).checks().cloned().collect::<Vec<_>>();
        let details: Vec<_> = checks.iter().filter(|it| it.name != "discovery").map(|it| it.detail.as_str()).collect();
        assert_eq!(details, ["it did not finish in 50 ms", "it failed with an internal error", "sound"]);
        let vitals: Vec<_> = shared.diagnosis().conclude(0).vitals.iter().map(|it| (it.vital, it.state)).collect();
        assert_eq!(vitals, [(Vital::Storage, VitalState::Unknown)]);
    }
}
