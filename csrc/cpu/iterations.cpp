// The kernels that iterate to convergence, for one instruction set.
#include "cpu/signals.h"
#include "kernels.h"
#include "stack/lasso.h"
#include "stack/repeat.h"

namespace alista::ALISTA_ISA {

ALISTA_DEFINE_RUN(Lasso)
ALISTA_DEFINE_RUN(Repeat)

}  // namespace alista::ALISTA_ISA
