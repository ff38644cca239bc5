/* Runs an exported controller on a Cortex-M4F. Files on the debugger's host replace the sensors and the actuators. */
#include <stdint.h>

#include "controller.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define FPU_ACCESS REGISTER(0xE000ED88)
#define TIMER_CONTROL REGISTER(0xE000E010)
#define TIMER_RELOAD REGISTER(0xE000E014)
#define TIMER REGISTER(0xE000E018)

/* ARM's semihosting calls. */
enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, EXIT = 0x20 };
enum { MODE_READ_BINARY = 1, MODE_WRITE_BINARY = 5, APPLICATION_EXIT = 0x20026 };

static uint32_t call_host(uint32_t call, uint32_t first, const void *second, uint32_t third) {
    const uint32_t arguments[] = {first, (uint32_t)second, third};
    register uint32_t r0 __asm__("r0") = call;
    register const uint32_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static void exit_program(uint32_t code) {
    for (;;) call_host(EXIT, APPLICATION_EXIT, (const void *)code, 0);
}

__attribute__((noinline)) static uint32_t run_control_loop(void) {
    controller_state state;
    if (controller_self_test(&state) != 0) return 1;

    const uint32_t sensors = call_host(OPEN, (uint32_t) "readings.bin", (const void *)MODE_READ_BINARY, 12);
    const uint32_t actuators = call_host(OPEN, (uint32_t) "commands.bin", (const void *)MODE_WRITE_BINARY, 12);
    float y[CONTROLLER_Y_COUNT], record[CONTROLLER_U_COUNT + 2];
    controller_reset(&state);
    while (call_host(READ, sensors, y, sizeof y) == 0) {
        const uint32_t start_ticks = TIMER;
        record[CONTROLLER_U_COUNT] = (float)controller_step(&state, y, record);
        record[CONTROLLER_U_COUNT + 1] = (float)((start_ticks - TIMER) & 0xFFFFFF);
        call_host(WRITE, actuators, record, sizeof record);
    }
    return 0;
}

void reset(void) {
    FPU_ACCESS |= 0xFu << 20;
    __asm__ volatile("dsb\nisb" ::: "memory");
    TIMER_RELOAD = 0xFFFFFF;
    TIMER_CONTROL = 5;
    exit_program(run_control_loop());
}

static void fault(void) { exit_program(2); }

__attribute__((used, section(".vectors"))) static void (*const vectors[])(void) = {reset, fault, fault};
