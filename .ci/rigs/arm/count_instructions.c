// A qemu plugin that counts the instructions which the emulated program executes.
//
// Each time that the program calls getppid, the plugin prints "instructions N" to stderr, where N is the count since the
// previous call. The counter is not atomic, so the program must do the counted work on one thread.
#include <inttypes.h>
#include <stdio.h>

// Debian does not ship qemu-plugin.h, so this file declares the parts of version 1 of the interface that it uses.
typedef uint64_t plugin_id;
struct block;
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct block *));
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, int operation, void *counter, uint64_t amount);
void qemu_plugin_register_vcpu_syscall_ret_cb(plugin_id, void (*)(plugin_id, unsigned, int64_t, int64_t));
size_t qemu_plugin_tb_n_insns(const struct block *);

enum { INLINE_ADD = 0, ARM64_GETPPID = 173 };

int qemu_plugin_version = 1;
static uint64_t executed;

static void on_translation(plugin_id id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD, &executed, qemu_plugin_tb_n_insns(block));
}

static void on_system_call(plugin_id id, unsigned cpu, int64_t number, int64_t result) {
    if (number == ARM64_GETPPID) {
        fprintf(stderr, "instructions %" PRIu64 "\n", executed);
        executed = 0;
    }
}

int qemu_plugin_install(plugin_id id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_system_call);
    return 0;
}
