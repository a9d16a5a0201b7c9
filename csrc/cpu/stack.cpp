// The stack's forward and backward kernels for one instruction set.
#include "cpu/signals.h"
#include "kernels.h"
#include "stack/backward.h"
#include "stack/forward.h"

namespace alista::ALISTA_ISA {

ALISTA_DEFINE_RUN(StackForward)
ALISTA_DEFINE_RUN(StackBackward)

}  // namespace alista::ALISTA_ISA
