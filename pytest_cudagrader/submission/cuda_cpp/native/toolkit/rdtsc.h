/* Makes the instruction rdtsc, which some courses time with, follow the clocks of clocks.c.
 *
 * An assembler macro takes the instruction's place. It steps over the red zone before it uses the
 * stack. In a program that is not linked with our libcudart, the weak symbol is null.
 */
#if defined __x86_64__ && !defined __ASSEMBLER__
__asm__(".ifndef .Lcudagrader_rdtsc\n"
        ".set .Lcudagrader_rdtsc, 1\n"
        ".weak cudagrader_hidden_ticks\n"
        ".macro rdtsc\n"
        ".byte 0x0f, 0x31\n"
        "lea -128(%rsp), %rsp; push %rcx; mov cudagrader_hidden_ticks@GOTPCREL(%rip), %rcx\n"
        "jrcxz .Lplain\\@; pushf; sub (%rcx), %eax; sbb 4(%rcx), %edx; popf\n"
        ".Lplain\\@: pop %rcx; lea 128(%rsp), %rsp\n"
        ".endm\n"
        ".endif");
#endif
