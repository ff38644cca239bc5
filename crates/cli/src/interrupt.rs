//! The handler of Ctrl-C and of termination signals.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

/// How long an interrupted job may take to reach a checkpoint, before the process exits without one.
pub const CHECKPOINT_TIMEOUT: Duration = Duration::from_millis(700);
/// 128 + SIGINT, as shells report it.
pub(crate) const EXIT_CODE: u8 = 130;

static HAS_CHECKPOINTS: AtomicBool = AtomicBool::new(false);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// The number of checkpoint writes in progress.
static SAVE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Makes Ctrl-C exit immediately. If the job `has_checkpoints`, the first Ctrl-C only sets the interrupt flag.
pub(crate) fn install_handler(has_checkpoints: bool) {
    HAS_CHECKPOINTS.store(has_checkpoints, SeqCst);
    // Without checkpoints, signals that the parent process ignores stay ignored.
    let install = if has_checkpoints { ctrlc::set_handler } else { ctrlc::try_set_handler };
    install(handle_signal).ok();
}

fn handle_signal() {
    if !HAS_CHECKPOINTS.load(SeqCst) || INTERRUPTED.swap(true, SeqCst) {
        std::process::exit(EXIT_CODE.into());
    }
    // Every write is atomic, so an exit only loses the work since the last checkpoint.
    thread::spawn(|| {
        thread::sleep(CHECKPOINT_TIMEOUT);
        while SAVE_COUNT.load(SeqCst) > 0 {
            thread::sleep(Duration::from_millis(10));
        }
        std::process::exit(EXIT_CODE.into());
    });
}

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.load(SeqCst)
}

pub(crate) fn set_saving(is_saving: bool) {
    match is_saving {
        true => SAVE_COUNT.fetch_add(1, SeqCst),
        false => SAVE_COUNT.fetch_sub(1, SeqCst),
    };
}
