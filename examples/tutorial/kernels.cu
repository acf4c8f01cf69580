#include "examples/tutorial/kernels.h"
