//! Asks systemd about units, over D-Bus, using only what systemd 219 has.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
    time::Duration,
};

use zbus::{Connection, DynamicType, Message, OwnedObjectPath, OwnedVariant, connection::Builder};

use crate::model::Tick;

const DEADLINE: Duration = Duration::from_millis(1500);
const UNIT_DIRS: [&str; 4] =
    ["/etc/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];
/// Services of the host of which it matters only whether they are active.
pub const TIME_SERVICES: &[&str] = &["chrony", "chronyd", "ntp", "ntpd", "ntpsec", "openntpd", "systemd-timesyncd"];
/// The probes look again when one of these starts or stops.
const FIREWALLS: &[&str] = &["firewalld", "ufw"];
const PROPERTIES: &str = "org.freedesktop.DBus.Properties";
const MANAGER: (&str, &str) = ("/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager");

#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub active: String,
    pub sub: String,
    pub masked: bool,
    /// systemd will start it once the units before it have started.
    pub waits_to_start: bool,
    pub result: String,
    pub main_pid: u32,
    /// When its main process last started and last ended. Zero for never.
    pub started: Tick,
    pub exited: Tick,
    /// As systemd's own messages put it, such as `status=1` or `signal=9`.
    pub exit: Option<String>,
    /// Absent before systemd 235.
    pub restarts: Option<u32>,
    pub argv: Vec<String>,
    pub environment: Vec<String>,
    pub environment_files: Vec<String>,
    /// Those of them without which it does not start.
    pub required_files: Vec<String>,
}

impl Unit {
    pub fn is_running(&self) -> bool {
        self.main_pid != 0 || (self.active == "active" && self.sub != "exited")
    }

    /// Whether it is on its way down or up, or has run for less than `grace`. systemd limits how long a stop takes.
    pub fn is_restarting(&self, now: Tick, grace: Tick) -> bool {
        let is_recent = |tick: Tick| tick == 0 || now - tick < grace;
        match (self.active.as_str(), self.sub.as_str()) {
            ("deactivating", _) => true,
            ("activating", "start-pre") => is_recent(self.exited),
            _ => self.is_running() && is_recent(self.started),
        }
    }

    /// Somebody has started it, whether or not it works.
    pub fn is_started(&self) -> bool {
        !matches!(self.active.as_str(), "inactive" | "deactivating")
    }
}

#[derive(Debug, Default)]
pub struct Units {
    /// The followed services that are installed, without `.service`.
    pub services: BTreeMap<String, Unit>,
    /// The followed services whose socket unit is listening.
    pub sockets: BTreeSet<String>,
    /// The time services and firewalls that are active.
    pub others: BTreeSet<String>,
    pub connection: Option<Connection>,
}

/// A service that systemd starts for whoever connects to its socket, or else nothing.
#[derive(Debug, Default)]
pub struct Activation(Option<(Connection, String)>);

impl Units {
    /// Whether the service is enabled, or another unit may start it. `None` if systemd does not say.
    pub async fn starts_at_boot(&self, name: &str) -> Option<bool> {
        let (connection, name) = (self.connection.as_ref()?, (format!("{name}.service"),));
        let ask = async {
            let state: String =
                call(connection, MANAGER, "GetUnitFileState", &name).await.ok()?.body().deserialize().ok()?;
            if state != "disabled" {
                return Some(state != "enabled-runtime");
            }
            let unit: OwnedObjectPath =
                call(connection, MANAGER, "LoadUnit", &name).await.ok()?.body().deserialize().ok()?;
            let reply =
                call(connection, (unit.as_str(), PROPERTIES), "GetAll", &("org.freedesktop.systemd1.Unit",)).await;
            let mut properties: HashMap<String, OwnedVariant> = reply.ok()?.body().deserialize().ok()?;
            let mut has_any = |name| {
                properties.remove(name).and_then(|it| Vec::<String>::try_from(it).ok()).is_some_and(|it| !it.is_empty())
            };
            Some(["WantedBy", "RequiredBy", "BoundBy", "TriggeredBy"].into_iter().any(&mut has_any))
        };
        tokio::time::timeout(DEADLINE, ask).await.ok()?
    }

    pub fn activation(&self, names: &[&str]) -> Activation {
        let name = names.iter().find(|name| self.sockets.contains(**name));
        Activation(self.connection.clone().zip(name.map(|name| format!("{name}.service"))))
    }
}

impl Activation {
    /// Asked just before connecting: a service that has begun to stop since the last look would be started again.
    pub async fn would_start(&self) -> bool {
        let Some((connection, name)) = &self.0 else { return false };
        let state = async {
            let unit: OwnedObjectPath =
                call(connection, MANAGER, "GetUnit", &(name,)).await.ok()?.body().deserialize().ok()?;
            let (target, property) = ((unit.as_str(), PROPERTIES), ("org.freedesktop.systemd1.Unit", "ActiveState"));
            let state: OwnedVariant =
                call(connection, target, "Get", &property).await.ok()?.body().deserialize().ok()?;
            String::try_from(state).ok()
        };
        let state = tokio::time::timeout(DEADLINE, state).await.ok().flatten();
        !matches!(state.as_deref(), Some("active" | "activating" | "reloading"))
    }
}

type Listed = (String, String, String, String, String, String, OwnedObjectPath, u32, String, OwnedObjectPath);
type Command = (String, Vec<String>, bool, u64, u64, u64, u64, u32, i32, i32);

#[derive(Default)]
pub struct Bus {
    connection: Option<Connection>,
    /// The services of the last look, since systemd forgets one that is stopped and not enabled.
    known: BTreeMap<String, Unit>,
}

impl Bus {
    pub async fn units(&mut self, followed: &BTreeSet<String>) -> Result<Units, String> {
        let ask = async {
            // The old connection dies when the bus restarts.
            if let Some(connection) = self.connection.take()
                && let Ok(units) = read(&connection, followed, &self.known).await
            {
                return Ok((connection, units));
            }
            let connection = Builder::system().build().await?;
            read(&connection, followed, &self.known).await.map(|units| (connection, units))
        };
        match tokio::time::timeout(DEADLINE, ask).await {
            Ok(Ok((connection, units))) => {
                self.connection = Some(connection);
                self.known.clone_from(&units.services);
                Ok(units)
            }
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("no answer in {}", crate::model::brief(DEADLINE))),
        }
    }
}

async fn call<B>(
    connection: &Connection,
    (path, interface): (&str, &str),
    method: &str,
    body: &B,
) -> zbus::Result<Message>
where
    B: serde::Serialize + DynamicType,
{
    connection.call_method(Some("org.freedesktop.systemd1"), path, Some(interface), method, body).await
}

async fn read(
    connection: &Connection,
    followed: &BTreeSet<String>,
    known: &BTreeMap<String, Unit>,
) -> zbus::Result<Units> {
    let others = || TIME_SERVICES.iter().chain(FIREWALLS);
    let names = followed.iter().flat_map(|name| [format!("{name}.service"), format!("{name}.socket")]);
    let names: Vec<_> = names.chain(others().map(|name| format!("{name}.service"))).collect();
    // A busy node has thousands of mount units, but systemd filters them out only from version 230. An older one says
    // that the method is unknown, or to a user who is not root that it is forbidden.
    let reply = match call(connection, MANAGER, "ListUnitsByPatterns", &(Vec::<String>::new(), &names)).await {
        Err(_) => call(connection, MANAGER, "ListUnits", &()).await,
        reply => reply,
    };
    let mut units = Units { connection: Some(connection.clone()), ..Units::default() };
    for (name, _, load, active, sub, _, path, _, job, _) in reply?.body().deserialize::<Vec<Listed>>()? {
        let other = others().find(|other| name.strip_suffix(".service") == Some(other) && active == "active");
        units.others.extend(other.map(|other| (*other).to_owned()));
        match name.rsplit_once('.').filter(|(name, _)| followed.contains(*name) && load != "not-found") {
            Some((name, "socket")) if active == "active" => drop(units.sockets.insert(name.to_owned())),
            Some((name, "service")) => {
                let waits_to_start = active == "inactive" && job == "start";
                let unit = service(active, sub, properties(connection, &path).await?);
                units.services.insert(name.to_owned(), Unit { masked: load == "masked", waits_to_start, ..unit });
            }
            _ => {}
        }
    }
    let is_installed =
        |name: &&String| UNIT_DIRS.iter().any(|dir| Path::new(&format!("{dir}/{name}.service")).is_file());
    for name in
        followed.iter().filter(|name| !units.services.contains_key(*name)).filter(is_installed).collect::<Vec<_>>()
    {
        let (active, sub) = ("inactive".to_owned(), "dead".to_owned());
        let masked = is_masked(name);
        let unit = match known.get(name).filter(|known| known.masked == masked) {
            // Loading it at every look would have systemd log its file's warnings each time.
            Some(known) => Unit { active, sub, main_pid: 0, waits_to_start: false, ..known.clone() },
            None => {
                let loaded = call(connection, MANAGER, "LoadUnit", &(format!("{name}.service"),)).await?;
                service(active, sub, properties(connection, &loaded.body().deserialize()?).await?)
            }
        };
        units.services.insert(name.clone(), Unit { masked, ..unit });
    }
    Ok(units)
}

/// For a unit that systemd has not loaded.
fn is_masked(name: &str) -> bool {
    let target = |dir| std::fs::read_link(format!("{dir}/systemd/system/{name}.service"));
    ["/etc", "/run"].into_iter().any(|dir| target(dir).is_ok_and(|target| target == Path::new("/dev/null")))
}

async fn properties(connection: &Connection, unit: &OwnedObjectPath) -> zbus::Result<HashMap<String, OwnedVariant>> {
    let target = (unit.as_str(), PROPERTIES);
    call(connection, target, "GetAll", &("org.freedesktop.systemd1.Service",)).await?.body().deserialize()
}

fn service(active: String, sub: String, mut properties: HashMap<String, OwnedVariant>) -> Unit {
    fn take<T: TryFrom<OwnedVariant>>(properties: &mut HashMap<String, OwnedVariant>, name: &str) -> Option<T> {
        properties.remove(name)?.try_into().ok()
    }
    let properties = &mut properties;
    let mut tick = |name| take::<u64>(properties, name).and_then(|micros| micros.try_into().ok()).unwrap_or(0);
    let (started, exited) = (tick("ExecMainStartTimestampMonotonic"), tick("ExecMainExitTimestampMonotonic"));
    let exit = match (take::<i32>(properties, "ExecMainCode"), take::<i32>(properties, "ExecMainStatus")) {
        (Some(nix::libc::CLD_EXITED), Some(status)) => Some(format!("status={status}")),
        (Some(nix::libc::CLD_KILLED | nix::libc::CLD_DUMPED), Some(signal)) => Some(format!("signal={signal}")),
        _ => None,
    };
    let commands = take::<Vec<Command>>(properties, "ExecStart").unwrap_or_default();
    let files = take::<Vec<(String, bool)>>(properties, "EnvironmentFiles").unwrap_or_default();
    Unit {
        active,
        sub,
        masked: false,
        waits_to_start: false,
        started,
        exited,
        exit,
        result: take(properties, "Result").unwrap_or_default(),
        main_pid: take(properties, "MainPID").unwrap_or(0),
        restarts: take(properties, "NRestarts"),
        argv: commands.into_iter().next().map(|command| command.1).unwrap_or_default(),
        environment: take(properties, "Environment").unwrap_or_default(),
        required_files: files.iter().filter(|(_, is_optional)| !is_optional).map(|(path, _)| path.clone()).collect(),
        environment_files: files.into_iter().map(|(path, _)| path).collect(),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use zbus::{Guid, MessageStream, Variant};

    use super::*;

    /// Answers as the systemd of CentOS 7 does, with a kubelet that runs.
    async fn serve_as_219(connection: Connection, mut calls: MessageStream, refusal: &str) {
        let path = |path: &str| OwnedObjectPath::try_from(path).unwrap();
        while let Some(Ok(call)) = calls.next().await {
            let header = call.header();
            let sent = match header.member().unwrap().as_str() {
                "ListUnits" => {
                    let listed = |name: &str, object| -> Listed {
                        let [load, active, sub] = ["loaded", "active", "running"].map(str::to_owned);
                        let none = String::new;
                        (name.to_owned(), none(), load, active, sub, none(), path(object), 0, none(), path("/"))
                    };
                    let units = vec![listed("kubelet.service", "/kubelet"), listed("sshd.service", "/sshd")];
                    connection.reply(&header, &units).await
                }
                "GetAll" => connection.reply(&header, &HashMap::from([("MainPID", Variant::from(812u32))])).await,
                _ => connection.reply_error(&header, refusal, &"Unknown method or interface").await,
            };
            sent.unwrap();
        }
    }

    #[tokio::test]
    async fn units_are_listed_however_systemd_219_refuses_the_newer_call() {
        for refusal in ["org.freedesktop.DBus.Error.UnknownMethod", "org.freedesktop.DBus.Error.AccessDenied"] {
            let (near, far) = std::os::unix::net::UnixStream::pair().unwrap();
            let server = Builder::unix_stream(far).server(Guid::generate()).p2p().build();
            let (client, server) = tokio::try_join!(Builder::unix_stream(near).p2p().build(), server).unwrap();
            tokio::spawn(serve_as_219(server.clone(), MessageStream::from(server), refusal));
            let units = read(&client, &["kubelet".to_owned()].into(), &BTreeMap::new()).await.unwrap();
            let found: Vec<_> =
                units.services.iter().map(|(name, it)| (name.as_str(), it.main_pid, it.restarts)).collect();
            assert_eq!(found, [("kubelet", 812, None)]);
        }
    }
}
