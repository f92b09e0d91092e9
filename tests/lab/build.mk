# Cross-builds the guest's programs and the models. stage runs this in build/lab and sets
# LAB (tests/lab), SYSROOT, KERNEL (a cache entry), OUT and OVERLAY.
CROSS := aarch64-linux-gnu-
compile = mkdir -p $(@D) && $(CROSS)gcc --sysroot=$(SYSROOT) -O1 -g -fno-omit-frame-pointer \
	-pthread -D_GNU_SOURCE -Wall -Wextra -MMD -MP -o $@ $< -lm

# Naming these after the cache entries rebuilds them when an entry is replaced.
bin := programs/$(notdir $(patsubst %/sysroot,%,$(SYSROOT)))
model := model/$(notdir $(KERNEL))

release := $(file <$(KERNEL)/release)
folders := $(LAB)/programs $(LAB)/../workloads
programs := $(patsubst %.c,$(bin)/%,$(notdir $(wildcard $(folders:=/*.c))))
modules := $(OVERLAY)/usr/lib/modules/$(release)/kernel
sources_in = $(wildcard $(addprefix $(LAB)/$1/,Kbuild *.[chS])) $(LAB)/build.mk
vpath %.c $(folders) $(LAB)/boot

.PHONY: install
.DELETE_ON_ERROR:

install: $(programs) $(bin)/agent $(bin)/etm-walk pc-log.so $(model)/arm_spe_pmu.ko \
		$(model)-coresight/coresight_model.ko $(model)-branch/branch_model.ko
	install -D -t $(OVERLAY)/usr/local/bin $(programs) $(bin)/etm-walk
	install -D $(bin)/agent $(OVERLAY)/usr/local/sbin/lab-agent
	install pc-log.so $(OUT)
	install -m 0644 -t $(modules)/drivers/perf $(filter %.ko,$^)
	$(CROSS)strip --strip-debug $(addprefix $(modules)/drivers/perf/,$(notdir $(filter %.ko,$^)))
	PATH=$$PATH:/usr/sbin:/sbin depmod -b $(OVERLAY)/usr $(release)

$(bin)/%: %.c $(LAB)/build.mk
	$(compile)

# With no C library and a fixed address, it runs alike in the guest and under qemu-user.
# BOLT wants the relocations.
$(bin)/etm-walk: $(LAB)/trace/etm-walk.c $(LAB)/trace/start.S $(LAB)/build.mk
	mkdir -p $(@D)
	$(CROSS)gcc -O1 -foptimize-sibling-calls -g -Wall -Wextra -ffreestanding -nostdlib -static \
		-fno-pie -no-pie -Wl,--build-id,--emit-relocs -o $@ $(filter %.c %.S,$^)

pc-log.so: $(LAB)/trace/pc-log.c $(LAB)/build.mk
	gcc -O2 -Wall -Wextra -shared -fPIC -o $@ $<

# Kbuild writes beside the sources, so it gets copies.
define kbuild
mkdir -p $(@D)
cp $(filter-out %.mk,$^) $(@D)
+$(MAKE) -C $(KERNEL)/headers M=$(abspath $(@D)) ARCH=arm64 CROSS_COMPILE=$(CROSS) \
	CONFIG_DEBUG_INFO_BTF_MODULES= DRIVER_DIR=$(KERNEL)/driver modules
endef

$(model)/arm_spe_pmu.ko: $(call sources_in,model)
	$(kbuild)

$(model)-coresight/coresight_model.ko: $(call sources_in,model/coresight)
	$(kbuild)

$(model)-branch/branch_model.ko: $(call sources_in,model/branch)
	$(kbuild)

-include $(wildcard $(bin)/*.d)
