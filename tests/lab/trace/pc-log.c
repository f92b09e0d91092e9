/* A qemu-user plugin for one thread: writes each executed PC, in 8 bytes, to the file in out=. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Debian has no header for plugins. These are from version 1 of the interface, as in QEMU 7.2. */
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, void *));
void qemu_plugin_register_vcpu_insn_exec_cb(void *instruction, void (*call)(unsigned, void *),
					    int flags, void *data);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*call)(uint64_t, void *), void *data);
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const void *instruction);
int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

int qemu_plugin_version = 1;

static FILE *out;

static void executed(unsigned cpu, void *pc)
{
	(void)cpu;
	if (fwrite(&pc, sizeof(pc), 1, out) != 1)
		abort();
}

static void translated(uint64_t id, void *block)
{
	(void)id;
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		void *instruction = qemu_plugin_tb_get_insn(block, i);
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): QEMU passes on only a pointer */
		void *pc = (void *)qemu_plugin_insn_vaddr(instruction);

		qemu_plugin_register_vcpu_insn_exec_cb(instruction, executed, 0, pc);
	}
}

static void finished(uint64_t id, void *data)
{
	(void)id;
	(void)data;
	if (fclose(out) != 0)
		abort();
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	static const char option[] = "out=";

	(void)info;
	if (argc != 1 || strncmp(argv[0], option, strlen(option)) != 0)
		return 1;
	out = fopen(argv[0] + strlen(option), "wbe");
	if (!out)
		return 1;
	qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
	qemu_plugin_register_atexit_cb(id, finished, NULL);
	return 0;
}
