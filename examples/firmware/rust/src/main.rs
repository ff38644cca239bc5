//! Runs an exported controller on a Cortex-M4F. Files on the debugger's host replace the sensors and the actuators.

#![no_std]
#![no_main]

use core::arch::asm;

use controller::{Controller, U_COUNT, Y_COUNT};

const FPU_ACCESS: *mut u32 = 0xE000_ED88_usize as _;
const TIMER_CONTROL: *mut u32 = 0xE000_E010_usize as _;
const TIMER_RELOAD: *mut u32 = 0xE000_E014_usize as _;
const TIMER: *mut u32 = 0xE000_E018_usize as _;

const MODE_READ_BINARY: usize = 1;
const MODE_WRITE_BINARY: usize = 5;
const APPLICATION_EXIT: usize = 0x20026;

/// ARM's semihosting calls.
enum SemihostingCall {
    Open = 0x01,
    Write = 0x05,
    Read = 0x06,
    Exit = 0x20,
}

/// # Safety
/// The addresses among the arguments must be valid for the call.
unsafe fn call_host(call: SemihostingCall, arguments: [usize; 3]) -> usize {
    let result;
    unsafe { asm!("bkpt 0xab", inout("r0") call as usize => result, in("r1") &arguments) };
    result
}

fn exit(code: usize) -> ! {
    loop {
        unsafe { call_host(SemihostingCall::Exit, [APPLICATION_EXIT, code, 0]) };
    }
}

#[inline(never)]
fn run_control_loop() -> usize {
    let mut controller = const { Controller::new() };
    if controller.self_test().is_err() {
        return 1;
    }

    let open_file = |name: &core::ffi::CStr, mode| unsafe {
        call_host(SemihostingCall::Open, [name.as_ptr() as usize, mode, name.count_bytes()])
    };
    let sensors = open_file(c"readings.bin", MODE_READ_BINARY);
    let actuators = open_file(c"commands.bin", MODE_WRITE_BINARY);
    let mut y = [0.0_f32; Y_COUNT];
    // `u`, the status and the timer's ticks.
    let mut record = [0.0_f32; U_COUNT + 2];
    while unsafe {
        call_host(SemihostingCall::Read, [sensors, y.as_mut_ptr() as usize, size_of_val(&y)])
    } == 0
    {
        let start_ticks = unsafe { TIMER.read_volatile() };
        let (u, status) = controller.step(&y);
        let ticks = start_ticks.wrapping_sub(unsafe { TIMER.read_volatile() }) & 0xFF_FFFF;
        record[..U_COUNT].copy_from_slice(&u);
        record[U_COUNT..].copy_from_slice(&[status.0 as f32, ticks as f32]);
        unsafe {
            call_host(
                SemihostingCall::Write,
                [actuators, record.as_ptr() as usize, size_of_val(&record)],
            )
        };
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn reset() -> ! {
    unsafe {
        FPU_ACCESS.write_volatile(FPU_ACCESS.read_volatile() | 0xF << 20);
        asm!("dsb", "isb");
        TIMER_RELOAD.write_volatile(0xFF_FFFF);
        TIMER_CONTROL.write_volatile(5);
    }
    exit(run_control_loop())
}

extern "C" fn fault() -> ! {
    exit(2)
}

#[used]
#[unsafe(link_section = ".vectors")]
static VECTORS: [extern "C" fn() -> !; 3] = [reset, fault, fault];

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(3)
}
