/* Code for kernel trace to pass through. kernel_path.py works out the path from its branches. */
#include <linux/linkage.h>

	.text

/* Calls model_leaf and then the function in x1, x0 times. */
SYM_FUNC_START(model_walk)
	stp	x29, x30, [sp, #-32]!
	mov	x29, sp
	stp	x19, x20, [sp, #16]
	mov	x19, x0
	mov	x20, x1
1:	bl	model_leaf
	blr	x20
	subs	x19, x19, #1
	b.ne	1b
	ldp	x19, x20, [sp, #16]
	ldp	x29, x30, [sp], #32
	ret
SYM_FUNC_END(model_walk)

SYM_FUNC_START(model_leaf)
	add	x0, x0, x0, lsl #1
	add	x0, x0, #1
	ret
SYM_FUNC_END(model_leaf)
