/* All that etm-walk needs of a C library. */
	.text

	.global	_start
	.type	_start, %function
_start:
	ldr	x0, [sp]
	add	x1, sp, #8
	bl	main
	mov	x8, #93 /* exit */
	svc	#0
	.size	_start, . - _start

/* The system call's number comes last, so that its arguments are already in place. */
	.global	system_call
	.type	system_call, %function
system_call:
	mov	x8, x6
	svc	#0
	ret
	.size	system_call, . - system_call

	.section .note.GNU-stack, "", %progbits
