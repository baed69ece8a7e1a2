// Start-up and gauges for QEMU's mps2-an386, a Cortex-M4F. With -icount shift=0, one SysTick is 40 instructions.

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define COPROCESSORS REGISTER(0xE000ED88)
#define TICK_CONTROL REGISTER(0xE000E010)
#define TICK_RELOAD REGISTER(0xE000E014)
#define TICK_VALUE REGISTER(0xE000E018)
#define TICK_MASK 0xFFFFFFu
#define PAINT 0xA5A5A5A5u
#define PAINTED_WORDS 1024

extern void _start(void);
extern void _exit(int);

static void reset(void) {
    COPROCESSORS |= 0xFu << 20;
    __asm volatile("dsb; isb");
    TICK_RELOAD = TICK_MASK, TICK_VALUE = 0, TICK_CONTROL = 5;
    _start();
}

static void crash(void) { _exit(70); }

__attribute__((section(".vectors"), used)) void (*const vectors[])(void) = {(void (*)(void))0x20400000, reset, crash, crash};

static uint32_t last_tick, instructions;
static volatile uint32_t *lowest;

uint32_t chip_instructions(void) {
    const uint32_t tick = TICK_VALUE;
    instructions += 40 * ((last_tick - tick) & TICK_MASK);
    last_tick = tick;
    return instructions;
}

void chip_paint_stack(void) {
    volatile uint32_t *top;
    __asm volatile("mov %0, sp" : "=r"(top));
    lowest = top - PAINTED_WORDS;
    for (volatile uint32_t *word = lowest; word < top; word++) *word = PAINT;
}

uint32_t chip_stack_bytes(const void *top) {
    volatile uint32_t *word = lowest;
    while (*word == PAINT) word++;
    return (uint32_t)top - (uint32_t)word;
}
