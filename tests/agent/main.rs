//! The program as a user runs it. Nothing here reaches beyond loopback.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod architecture;
mod booting;
mod bundle;
mod bundle_privacy;
mod clue;
mod command_line;
mod daemon;
mod explain;
mod fleet;
mod grpc;
mod history;
mod http;
mod inputs;
mod language;
mod live_logs;
mod metrics;
mod page;
mod platforms;
mod privacy;
mod program;
mod registry;
mod remote;
mod rules;
mod serve;
mod sources;
mod state;
mod survival;
mod time;
mod translations;
mod whose_word;
