/* Operations that Cython cannot express, for GCC and Clang. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Nightmill requires a little-endian processor."
#endif

typedef unsigned char ByteVector __attribute__((vector_size(16)));
typedef char FlagVector __attribute__((vector_size(16)));

static inline uint64_t load_word(const void *source) {
    uint64_t word;
    memcpy(&word, source, sizeof word);
    return word;
}

static inline ByteVector load_vector(const void *source) {
    ByteVector vector;
    memcpy(&vector, source, sizeof vector);
    return vector;
}

static inline uint64_t multiply_and_fold(uint64_t left, uint64_t right) {
    __uint128_t product = (__uint128_t)left * right;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint32_t pack_flags(FlagVector flags) {
#ifdef __SSE2__
    return __builtin_ia32_pmovmskb128(flags);
#else
    const uint64_t sign_bits = 0x8080808080808080, gather = 0x0002040810204081;
    uint64_t low = load_word(&flags), high = load_word((const char *)&flags + 8);
    return (low & sign_bits) * gather >> 56 | (high & sign_bits) * gather >> 56 << 8;
#endif
}

/* Each of these tests the 16 bytes at `text`, and returns one bit for each. */

static inline uint32_t match_byte(const unsigned char *text, unsigned char byte) {
    return pack_flags((FlagVector)(load_vector(text) == byte));
}

static inline uint32_t match_range(const unsigned char *text, unsigned char low, unsigned char high) {
    return pack_flags((FlagVector)(load_vector(text) - low <= (unsigned char)(high - low)));
}

static inline uint32_t match_text(const unsigned char *text, const unsigned char *other) {
    return pack_flags((FlagVector)(load_vector(text) == load_vector(other)));
}

/* Zeroed memory for random access, or NULL. Huge pages avoid most TLB misses and page faults. */

#define HUGE_PAGE_SIZE (2 << 20)

static inline void *allocate_table(size_t size) {
    if (size < HUGE_PAGE_SIZE) return calloc(size, 1);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
    madvise(memory, size, MADV_HUGEPAGE);
#endif
    return memory;
}

static inline void free_table(void *memory, size_t size) {
    if (size < HUGE_PAGE_SIZE) free(memory);
    else if (memory) munmap(memory, size);
}
