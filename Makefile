# Each target first installs what it needs and this machine lacks: see scripts/setup.
#
#   make            the library, and the command at build/bin/sievemm
#   make demo       prunes and quantises a layer, then multiplies, verifies and times each
#   make test       the tests; those for a GPU are skipped without one
#   make test-all   the slow tests too, and test-vllm
#   make test-vllm  the plug-in, in the oldest and the newest vLLM
#   make test-asan  the C++ and command-line tests under ASan and UBSan
#   make test-nvrtc compiles each kind of kernel with the oldest and the newest NVRTC
#   make test-gpu   the C++ tests on a GPU, then as sm_80, and under compute-sanitizer
#   make test-arm   the CPU's tests, built for 64-bit Arm and run through qemu
#   make fuzz       the readers of files under libFuzzer, for FUZZ_SECONDS each
#   make lint       checks format and style; `make format` fixes the format
#   make install    into PREFIX
#   make wheel      the Python package, into dist/

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FUZZ_CXX ?= clang++-19
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?=

# $(call configure,NEEDS,FLAGS)
configure = scripts/setup $(1) && scripts/configure $(BUILD) $(2) $(CMAKE_FLAGS)
compile = cmake --build $(BUILD) --parallel $(JOBS)
# The tests run side by side, so idle threads must not spin.
run_ctest = OMP_WAIT_POLICY=passive ctest --test-dir $(BUILD) --parallel $(JOBS) --progress --output-on-failure --no-tests=error
run_pytest = OMP_WAIT_POLICY=passive SIEVEMM_BIN=$(abspath $(BUILD))/bin/sievemm PYTHONPATH=$(abspath $(BUILD))/python \
  .venv/bin/pytest -q -rsfE --numprocesses $(JOBS) --maxprocesses 4 --dist loadfile tests
with_tests = -DSIEVEMM_BUILD_TESTS=ON -DSIEVEMM_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python

.PHONY: all demo test test-all test-arm test-asan test-gpu test-nvrtc test-programs test-vllm fuzz lint format install wheel clean
.NOTPARALLEL:

all:
	@$(call configure,build)
	$(compile)

demo: all
	@scripts/setup demo
	@python3 scripts/demo.py $(BUILD)/bin/sievemm

test-programs:
	@$(call configure,build test,$(with_tests))
	$(compile)

test: test-programs
	$(run_ctest) --exclude-regex '(^|/)Slow'
	$(run_pytest) -m 'not slow'

test-all: test-programs
	$(run_ctest)
	$(run_pytest)
	$(MAKE) test-vllm

test-vllm: test-programs
	@scripts/setup vllms
	scripts/test-vllm $(BUILD)

test-asan: test-programs
	scripts/test-sanitized $(BUILD) $(JOBS)

test-nvrtc: test-programs
	@scripts/setup nvrtcs
	scripts/test-nvrtc $(BUILD)

test-gpu: test-programs
	scripts/test-gpu $(BUILD)/bin/sievemm_tests $(JOBS)

test-arm:
	@scripts/setup build arm
	@scripts/configure $(BUILD)/arm --toolchain $(CURDIR)/cmake/aarch64.cmake -DSIEVEMM_BUILD_TESTS=ON $(CMAKE_FLAGS)
	cmake --build $(BUILD)/arm --parallel $(JOBS) --target sievemm_tests
	OMP_WAIT_POLICY=passive ctest --test-dir $(BUILD)/arm --parallel $(JOBS) --progress --output-on-failure --no-tests=error \
	  --tests-regex '^Cpu|/cpu$$|Prune|Pattern|Forms' --exclude-regex 'emulated|Slow|Peer|Timer'

fuzz:
	@scripts/setup build fuzz
	@cmake -S fuzz -B $(BUILD)/fuzzers -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=$(FUZZ_CXX)
	cmake --build $(BUILD)/fuzzers --parallel $(JOBS)
	fuzz/run $(BUILD)/fuzzers $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# Each file is checked by itself and without the precompiled header, so one that forgets an include fails.
lint:
	@scripts/setup build test lint
	@scripts/configure $(BUILD)/lint $(with_tests) -DSIEVEMM_UNITY_BUILD=OFF -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON $(CMAKE_FLAGS)
	scripts/lint check $(BUILD)/lint $(JOBS)

format:
	@scripts/setup lint
	scripts/lint format

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

wheel:
	@scripts/setup build wheel
	.venv/bin/pip wheel --no-deps --wheel-dir dist .

clean:
	rm -rf $(BUILD)
