//! The kinds of value that options take, read the same way by every command.

use std::time::Duration;

/// A time limit. 0 is as good as none.
pub fn timeout(text: &str) -> Result<Duration, &'static str> {
    const MONTH: Duration = Duration::from_secs(30 * 86_400);
    seconds(text).map(|time| if time.is_zero() { MONTH } else { time.min(MONTH) })
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number of seconds")
}

pub fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    seconds(text).ok().filter(|time| !time.is_zero()).ok_or("expected a positive number of seconds")
}
