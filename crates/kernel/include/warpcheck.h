/* Warpcheck's annotations for CUDA and OpenCL, spelt as GPUVerify spells them.
 *
 * Warpcheck includes this file by itself. Include it in your own build too, where every annotation
 * compiles to nothing. */
#ifndef WARPCHECK_H
#define WARPCHECK_H

#define __WARPCHECK_NOTHING ((void)0)

#ifdef __WARPCHECK__

#ifdef __OPENCL_C_VERSION__
#define __WARPCHECK_CALL
#define __WARPCHECK_WORD long
#define __WARPCHECK_BLOCK(axis) get_group_id(axis)
#ifdef __WARPCHECK_GPUVERIFY__
/* AMD's atomic counters. */
#define counter32_t volatile __global unsigned int *
#endif
#else
#define __WARPCHECK_CALL extern "C" __attribute__((host)) __attribute__((device))
#define __WARPCHECK_WORD long long
#define __WARPCHECK_BLOCK(axis) (axis == 0 ? blockIdx.x : axis == 1 ? blockIdx.y : blockIdx.z)
#endif

/* These have no bodies. They reach the PTX as calls, which the lifter knows by name. */
__WARPCHECK_CALL void __warpcheck_begin(void);
__WARPCHECK_CALL void __warpcheck_begin_ensures(void);
__WARPCHECK_CALL void __warpcheck_begin_old(void);
__WARPCHECK_CALL void __warpcheck_requires(int);
__WARPCHECK_CALL void __warpcheck_ensures(int);
__WARPCHECK_CALL void __warpcheck_assume(int);
__WARPCHECK_CALL void __warpcheck_assert(int);
__WARPCHECK_CALL void __warpcheck_invariant(int);
__WARPCHECK_CALL void __warpcheck_candidate(int);
__WARPCHECK_CALL void __warpcheck_global(int);
__WARPCHECK_CALL void __warpcheck_global_requires(int);
__WARPCHECK_CALL void __warpcheck_global_ensures(int);
__WARPCHECK_CALL void __warpcheck_barrier_invariant(int);
__WARPCHECK_CALL void __warpcheck_barrier_pair(int);
__WARPCHECK_CALL void __warpcheck_function_wide(int);
__WARPCHECK_CALL void __warpcheck_function_wide_candidate(int);
__WARPCHECK_CALL int __warpcheck_enabled(void);
__WARPCHECK_CALL int __warpcheck_loop_enabled(void);
__WARPCHECK_CALL int __warpcheck_has_read(__WARPCHECK_WORD);
__WARPCHECK_CALL int __warpcheck_has_written(__WARPCHECK_WORD);
__WARPCHECK_CALL __WARPCHECK_WORD __warpcheck_read_offset(__WARPCHECK_WORD);
__WARPCHECK_CALL __WARPCHECK_WORD __warpcheck_write_offset(__WARPCHECK_WORD);
__WARPCHECK_CALL __WARPCHECK_WORD __warpcheck_pointer_offset(__WARPCHECK_WORD);
__WARPCHECK_CALL __WARPCHECK_WORD __warpcheck_other(__WARPCHECK_WORD);
__WARPCHECK_CALL __WARPCHECK_WORD __warpcheck_old(__WARPCHECK_WORD);
__WARPCHECK_CALL __WARPCHECK_WORD __warpcheck_result(__WARPCHECK_WORD);
__WARPCHECK_CALL __WARPCHECK_WORD __warpcheck_result_word(__WARPCHECK_WORD);
__WARPCHECK_CALL int __warpcheck_has_taken(__WARPCHECK_WORD, __WARPCHECK_WORD);
__WARPCHECK_CALL void __warpcheck_snapshot(__WARPCHECK_WORD, __WARPCHECK_WORD);
__WARPCHECK_CALL void __warpcheck_may_read_1(__WARPCHECK_WORD);
__WARPCHECK_CALL void __warpcheck_may_read_2(__WARPCHECK_WORD);
__WARPCHECK_CALL void __warpcheck_may_read_4(__WARPCHECK_WORD);
__WARPCHECK_CALL void __warpcheck_may_read_8(__WARPCHECK_WORD);
__WARPCHECK_CALL void __warpcheck_may_write_1(__WARPCHECK_WORD);
__WARPCHECK_CALL void __warpcheck_may_write_2(__WARPCHECK_WORD);
__WARPCHECK_CALL void __warpcheck_may_write_4(__WARPCHECK_WORD);
__WARPCHECK_CALL void __warpcheck_may_write_8(__WARPCHECK_WORD);

/* The loads between `begin` and the claim are not the kernel's own. */
#define __WARPCHECK_CLAIM(kind, ...) (__warpcheck_begin(), __warpcheck_##kind(!!(__VA_ARGS__)))
#define __WARPCHECK_OF(what, x) __warpcheck_##what((__WARPCHECK_WORD)(x))
#define __WARPCHECK_JOIN_(a, b) a##b
#define __WARPCHECK_JOIN(a, b) __WARPCHECK_JOIN_(a, b)

/* The C++ library uses two of these names with other numbers of arguments, which are left alone. */
#define __WARPCHECK_SIXTH(a, b, c, d, e, chosen, ...) chosen
#define __ite(...) __WARPCHECK_SIXTH(__VA_ARGS__, __ite, __ite, __WARPCHECK_ITE, __ite, __ite, )(__VA_ARGS__)
#define __write(...) __WARPCHECK_SIXTH(__VA_ARGS__, __write, __write, __write, __write, __WARPCHECK_WRITE, )(__VA_ARGS__)

#define __implies(a, b) (!(a) | !!(b))
#define __WARPCHECK_ITE(c, a, b) ((c) ? (a) : (b))
#define __is_pow2(x) (((x) & ((x) - 1)) == 0)
#define __mod_pow2(x, y) ((x) & ((y) - 1))
#define __WARPCHECK_SUM(a, b, c, d, ...) ((unsigned long)(a) + (b) + (c) + (d))
#define __add_noovfl(a, ...) (__WARPCHECK_SUM(a, __VA_ARGS__, 0, 0, 0) >> (8 * sizeof(a) - 1) >> 1 == 0)
#define __add_noovfl_unsigned_int(a, b) (__assume(__add_noovfl(a, b)), (a) + (b))
#define __add_noovfl_int(a, b) (__assume((long)(a) + (b) == (int)((a) + (b))), (a) + (b))

#define __enabled() __warpcheck_enabled()
#define __dominator_enabled() __warpcheck_loop_enabled()
#define __other_int(x) ((int)__WARPCHECK_OF(other, x))
#define __other_bool(x) ((int)__WARPCHECK_OF(other, !!(x)))
#define __other_ptr(x) ((__typeof__(x))__WARPCHECK_OF(other, x))
#define __uniform_int(x) __implies(__other_bool(__enabled()), (int)(x) == __other_int(x))
#define __uniform_bool(x) (!!(x) == __other_bool(x))
#define __distinct_int(x) ((int)(x) != __other_int(x))
#define __distinct_bool(x) (!!(x) != __other_bool(x))
#define __all(x) (!!(x) & __other_bool(x))
#define __exclusive(x) (!(!!(x) & __other_bool(x)))
#define __WARPCHECK_SAME(axis) (__WARPCHECK_BLOCK(axis) == __other_int(__WARPCHECK_BLOCK(axis)))
#define __same_group (__WARPCHECK_SAME(0) & __WARPCHECK_SAME(1) & __WARPCHECK_SAME(2))

#define __read(a) __WARPCHECK_OF(has_read, a)
#define __WARPCHECK_WRITE(a) __WARPCHECK_OF(has_written, a)
#define __no_read(a) (!__read(a))
#define __no_write(a) (!__write(a))
#define __read_implies(a, e) __implies(__read(a), e)
#define __write_implies(a, e) __implies(__write(a), e)
#define __read_offset_bytes(a) ((size_t)__WARPCHECK_OF(read_offset, a))
#define __write_offset_bytes(a) ((size_t)__WARPCHECK_OF(write_offset, a))
#define __ptr_offset_bytes(a) ((size_t)__WARPCHECK_OF(pointer_offset, a))
#define __atomic_has_taken_value(counters, index, value) \
    __warpcheck_has_taken((__WARPCHECK_WORD)((counters) + (index)), value)
#define __WARPCHECK_MAY(verb, p) \
    (sizeof(*(p)) % 8 == 0 ? __WARPCHECK_OF(may_##verb##_8, p) : sizeof(*(p)) % 4 == 0 ? __WARPCHECK_OF(may_##verb##_4, p) \
     : sizeof(*(p)) % 2 == 0 ? __WARPCHECK_OF(may_##verb##_2, p) : __WARPCHECK_OF(may_##verb##_1, p))

#define __return_val_int() ((int)__warpcheck_result(0))
#define __WARPCHECK_LANES \
    (int)__warpcheck_result_word(0), (int)__warpcheck_result_word(4), (int)__warpcheck_result_word(8), (int)__warpcheck_result_word(12)
#define __return_val_int4() ((int4){__WARPCHECK_LANES})
#define __return_val_bool() ((int)__warpcheck_result(0) & 1)
#define __return_val_ptr() ((void *)__warpcheck_result(0))
#define __return_val_funptr(type) ((type)__warpcheck_result(0))
#define __old_int(x) (__warpcheck_begin_old(), (int)__WARPCHECK_OF(old, x))
#define __old_bool(x) __old_int(!!(x))

#endif

#if defined(__WARPCHECK__) && !defined(__WARPCHECK_NO_REQUIRES__)
#define __requires(...) __WARPCHECK_CLAIM(requires, __VA_ARGS__)
#define __global_requires(...) __WARPCHECK_CLAIM(global_requires, __VA_ARGS__)
#ifdef __OPENCL_C_VERSION__
#define __axiom(e) void __WARPCHECK_JOIN(__warpcheck_axiom, __COUNTER__)(void) { __requires(e); }
#else
#define __axiom(e) \
    __attribute__((device, used)) void __WARPCHECK_JOIN(__warpcheck_axiom, __COUNTER__)() { __requires(e); }
#endif
#else
#define __requires(...) __WARPCHECK_NOTHING
#define __global_requires __requires
#define __axiom(e)
#endif

#if defined(__WARPCHECK__) && !defined(__WARPCHECK_ONLY_REQUIRES__)
#define __assume(...) __WARPCHECK_CLAIM(assume, __VA_ARGS__)
#define __assert(...) __WARPCHECK_CLAIM(assert, __VA_ARGS__)
#define __ensures(...) (__warpcheck_begin_ensures(), __warpcheck_ensures(!!(__VA_ARGS__)))
#define __global_assert(...) __WARPCHECK_CLAIM(global, __VA_ARGS__)
#define __global_ensures(...) (__warpcheck_begin_ensures(), __warpcheck_global_ensures(!!(__VA_ARGS__)))
#define __array_snapshot(copy, a) __warpcheck_snapshot((__WARPCHECK_WORD)(copy), (__WARPCHECK_WORD)(a))
#define __reads_from(p) __WARPCHECK_MAY(read, p)
#define __writes_to(p) __WARPCHECK_MAY(write, p)
#define __WARPCHECK_BARRIER(e) __WARPCHECK_CLAIM(barrier_invariant, e)
#define __barrier_invariant_binary_1(e, ...) __WARPCHECK_CLAIM(barrier_pair, __implies(__same_group, e))
#else
#define __assume(...) __WARPCHECK_NOTHING
#define __assert __assume
#define __ensures __assume
#define __global_assert __assume
#define __global_ensures __assume
#define __array_snapshot __assume
#define __reads_from __assume
#define __writes_to __assume
#define __WARPCHECK_BARRIER(e) __WARPCHECK_NOTHING
#define __barrier_invariant_binary_1 __assume
#endif

#if !defined(__WARPCHECK__) || defined(__WARPCHECK_ONLY_REQUIRES__) || defined(__WARPCHECK_NO_INVARIANTS__)
#define __candidate_invariant(...) __WARPCHECK_NOTHING
#define __function_wide_candidate_invariant __candidate_invariant
#else
#define __candidate_invariant(...) __WARPCHECK_CLAIM(candidate, __VA_ARGS__)
#define __function_wide_candidate_invariant(...) __WARPCHECK_CLAIM(function_wide_candidate, __VA_ARGS__)
#ifndef __WARPCHECK_CANDIDATES__
#define __invariant(...) __WARPCHECK_CLAIM(invariant, __VA_ARGS__)
#define __global_invariant(...) __WARPCHECK_CLAIM(global, __VA_ARGS__)
#define __function_wide_invariant(...) __WARPCHECK_CLAIM(function_wide, __VA_ARGS__)
#endif
#endif

#ifndef __invariant
#define __invariant __candidate_invariant
#define __global_invariant __candidate_invariant
#define __function_wide_invariant __function_wide_candidate_invariant
#endif
#define __candidate_global_invariant __candidate_invariant

/* Distinct pointer parameters and fields are assumed anyway. */
#define __requires_fresh_array(...) __WARPCHECK_NOTHING
#define __read_permission(...) __WARPCHECK_NOTHING

/* The threads that a barrier invariant is needed for are found, so the list of them is dropped. */
#define __barrier_invariant_1(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_2(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_3(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_4(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_5(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_6(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_7(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_8(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_9(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_10(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_11(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_12(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_13(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_14(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_15(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_16(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_17(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_18(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_19(e, ...) __WARPCHECK_BARRIER(e)
#define __barrier_invariant_20(e, ...) __WARPCHECK_BARRIER(e)

#endif
