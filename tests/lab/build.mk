# Cross-builds the guest's programs and the SPE model. stage runs this in build/lab and sets
# LAB (tests/lab), SYSROOT, KERNEL (a cache entry) and OVERLAY.
CROSS := aarch64-linux-gnu-
compile = mkdir -p $(@D) && $(CROSS)gcc --sysroot=$(SYSROOT) -O1 -g -fno-omit-frame-pointer \
	-pthread -D_GNU_SOURCE -Wall -Wextra -MMD -MP -o $@ $< -lm

# Naming these after the cache entries rebuilds them when an entry is replaced.
bin := programs/$(notdir $(patsubst %/sysroot,%,$(SYSROOT)))
model := model/$(notdir $(KERNEL))

release := $(file <$(KERNEL)/release)
folders := $(LAB)/programs $(LAB)/../workloads
programs := $(patsubst %.c,$(bin)/%,$(notdir $(wildcard $(folders:=/*.c))))
model_sources := $(wildcard $(LAB)/model/*)
vpath %.c $(folders) $(LAB)/boot

.PHONY: install
.DELETE_ON_ERROR:

install: $(programs) $(bin)/agent $(model)/arm_spe_pmu.ko
	install -D -t $(OVERLAY)/usr/local/bin $(programs)
	install -D $(bin)/agent $(OVERLAY)/usr/local/sbin/lab-agent
	$(CROSS)strip --strip-debug $(model)/arm_spe_pmu.ko \
		-o $(OVERLAY)/usr/lib/modules/$(release)/kernel/drivers/perf/arm_spe_pmu.ko

$(bin)/%: %.c $(LAB)/build.mk
	$(compile)

# Kbuild writes beside the sources, so it gets copies.
$(model)/arm_spe_pmu.ko: $(model_sources) $(LAB)/build.mk
	mkdir -p $(@D)
	cp $(model_sources) $(@D)
	$(MAKE) -C $(KERNEL)/headers M=$(abspath $(@D)) ARCH=arm64 CROSS_COMPILE=$(CROSS) \
		CONFIG_DEBUG_INFO_BTF_MODULES= DRIVER_DIR=$(KERNEL)/driver modules

-include $(wildcard $(bin)/*.d)
