// An NVRTC of the version $MOCK_NVRTC_VERSION, whose cubin is the kernel's name. It knows sm_90, and $MOCK_NVRTC_OLDEST
// or else sm_80.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef char** Program;

int nvrtcGetSupportedArchs(int* capabilities) {
  capabilities[0] = getenv("MOCK_NVRTC_OLDEST") != NULL ? atoi(getenv("MOCK_NVRTC_OLDEST")) : 80;
  return capabilities[1] = 90, 0;
}

int nvrtcVersion(int* major, int* minor) { return sscanf(getenv("MOCK_NVRTC_VERSION"), "%d.%d", major, minor) != 2; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 2, 0; }
const char* nvrtcGetErrorString(int result) { return "the compiler's own words"; }

int nvrtcCreateProgram(Program* program) { return *program = calloc(1, sizeof **program), 0; }
int nvrtcDestroyProgram(Program* program) { return free(**program), free(*program), 0; }
int nvrtcAddNameExpression(Program program, const char* name) { return *program = strdup(name), 0; }
int nvrtcCompileProgram(Program program) { return 0; }
int nvrtcGetLoweredName(Program program, const char* name, const char** lowered) { return *lowered = *program, 0; }

int nvrtcGetProgramLogSize(Program program, size_t* size) { return *size = 1, 0; }
int nvrtcGetProgramLog(Program program, char* log) { return *log = '\0', 0; }
int nvrtcGetCUBINSize(Program program, size_t* size) { return *size = strlen(*program) + 1, 0; }
int nvrtcGetCUBIN(Program program, char* image) { return strcpy(image, *program), 0; }
int nvrtcGetPTXSize(Program program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetPTX(Program program, char* image) { return nvrtcGetCUBIN(program, image); }
