// The API for writing a course's adapter. docs/cuda-cpp.md has examples. It needs C++11.
//
// Include it after the student's file: it first undefines any of their macros that could break it.
#include <cudagrader_undefine.h>
#ifndef CUDAGRADER_H
#define CUDAGRADER_H
#include <initializer_list>

namespace cudagrader {

const int MOST_AXES = 8;

// An array of a case, or of an answer. It is row-major, unless the case made it `column_major`.
template <class Item> struct Array {
    Item* data;
    long ndim, column_major, shape[MOST_AXES];

    long size() const {
        long count = 1;
        for (long axis = 0; axis < ndim; axis++) count *= shape[axis];
        return count;
    }
    Item& operator[](long position) const { return data[position]; }
};

namespace detail {

// An argument or an answer as tasks.py sees it. `kind` is NumPy's letter for the type.
struct Value { long form, kind, itemsize; Array<void*> array; };
struct Absent {};

extern "C" {
void cudagraderRegisterTask(const char* name, void* call, void* function, const Value* wanted, long count);
void* cudagraderAllocate(long bytes);
void cudagraderAnswer(const Value* value);
void cudagraderRequire(const void* function, const char* name, const char* signature);
void cudagraderLaunch(const void* kernel, void** arguments, const dim3* shape, const char* name);
void cudagraderExpectMain(void);
int cudagrader_main(int count, char** arguments, const char* input, const char* output);
}

template <class Item> struct Kind { enum { letter = 'V' }; };
template <class Item> struct Kind<const Item> : Kind<Item> {};
#define CUDAGRADER_KIND(type, value) template <> struct Kind<type> { enum { letter = value }; };
#define CUDAGRADER_INTEGER(type) CUDAGRADER_KIND(signed type, 'i') CUDAGRADER_KIND(unsigned type, 'u')
CUDAGRADER_INTEGER(char) CUDAGRADER_INTEGER(short) CUDAGRADER_INTEGER(int) CUDAGRADER_INTEGER(long)
CUDAGRADER_INTEGER(long long) CUDAGRADER_KIND(char, 'i') CUDAGRADER_KIND(bool, 'b')
CUDAGRADER_KIND(float, 'f') CUDAGRADER_KIND(double, 'f')

// How a number, an array or a string is passed between a task and the grader.
template <class Item> struct Passing {
    static Value wanted() { return Value{'N', Kind<Item>::letter, sizeof(Item), {}}; }
    static Item take(const Value& value) { return *reinterpret_cast<Item*>(value.array.data); }
    static void give(Item number) {
        Value value = wanted();
        value.array.data = reinterpret_cast<void**>(&number);
        cudagraderAnswer(&value);
    }
};
template <class Item> struct Passing<Array<Item>> {
    static Value wanted() { return Value{'A', Kind<Item>::letter, sizeof(Item), {}}; }
    static Array<Item> take(const Value& value) {
        Array<Item> array;
        __builtin_memcpy(&array, &value.array, sizeof array);
        return array;
    }
    static void give(const Array<Item>& array) {
        Value value = wanted();
        __builtin_memcpy(&value.array, &array, sizeof array);
        cudagraderAnswer(&value);
    }
};
template <> struct Passing<const char*> {
    static Value wanted() { return Value{'T', 'u', 1, {}}; }
    static const char* take(const Value& value) { return reinterpret_cast<const char*>(value.array.data); }
};

template <int... Positions> struct IndexSequence {};
template <int Count, int... Positions> struct MakeIndexSequence : MakeIndexSequence<Count - 1, Count - 1, Positions...> {};
template <int... Positions> struct MakeIndexSequence<0, Positions...> { typedef IndexSequence<Positions...> type; };

template <class... Parameters, int... Positions>
void call(void (*task)(Parameters...), const Value* values, IndexSequence<Positions...>) {
    task(Passing<Parameters>::take(values[Positions])...);
}
template <class Result, class... Parameters, int... Positions>
void call(Result (*task)(Parameters...), const Value* values, IndexSequence<Positions...>) {
    Passing<Result>::give(task(Passing<Parameters>::take(values[Positions])...));
}
template <class Result, class... Parameters>
void enter(Result (*task)(Parameters...), const Value* values) {
    call(task, values, typename MakeIndexSequence<sizeof...(Parameters)>::type());
}
template <class Result, class... Parameters> int register_task(const char* name, Result (*task)(Parameters...)) {
    Value wanted[] = {Passing<Parameters>::wanted()..., Value()};
    void (*entry)(Result (*)(Parameters...), const Value*) = enter<Result, Parameters...>;
    cudagraderRegisterTask(name, (void*)entry, (void*)task, wanted, sizeof...(Parameters));
    return 0;
}

// A student's function or kernel, which is null if none has the right signature.
template <class Signature> struct Expected;
template <class Result, class... Parameters> struct Expected<Result(Parameters...)> {
    typedef Result (*Pointer)(Parameters...);
    Pointer pointer;
    const char *name, *signature;

    static Pointer among(Pointer fitting, int) { return fitting; }
    static Pointer among(void (*)(Absent), long) { return nullptr; }
    Pointer found() const {
        cudagraderRequire((const void*)pointer, name, signature);
        return pointer;
    }
    Result operator()(Parameters... values) const { return found()(static_cast<Parameters&&>(values)...); }
    // Launches a kernel with the grid and the block that the case gives.
    void launch(Parameters... values) const {
        void* arguments[] = {(void*)&values..., nullptr};
        cudagraderLaunch((const void*)found(), arguments, nullptr, name);
    }
    void launch_on(dim3 grid, dim3 block, Parameters... values) const {
        void* arguments[] = {(void*)&values..., nullptr};
        dim3 shape[] = {grid, block};
        cudagraderLaunch((const void*)found(), arguments, shape, name);
    }
};
template <class Signature> Expected<Signature> expected(Signature*);

}  // namespace detail

// A new array on the host, which lasts until the task has ended. Nothing has written its elements.
template <class Item> Array<Item> host_array(std::initializer_list<long> shape) {
    Array<Item> array = {};
    for (long side : shape) array.shape[array.ndim++ % MOST_AXES] = side;
    array.data = static_cast<Item*>(detail::cudagraderAllocate(array.size() * sizeof(Item)));
    return array;
}

// Gives an answer of several parts, each an array or a number. The task itself returns nothing.
template <class... Parts> void answer(Parts... parts) {
    int in_order[] = {(detail::Passing<Parts>::give(parts), 0)...};
    (void)in_order;
}

// Runs the student's main, with files as its standard input and output if they are named.
// Returns its exit status.
inline int run_main(std::initializer_list<const char*> arguments, const char* input = nullptr,
                    const char* output = nullptr) {
    char** copies = static_cast<char**>(detail::cudagraderAllocate((arguments.size() + 1) * sizeof(char*)));
    int count = 0;
    for (const char* argument : arguments) {
        void* copy = detail::cudagraderAllocate(__builtin_strlen(argument) + 1);
        copies[count++] = __builtin_strcpy(static_cast<char*>(copy), argument);
    }
    copies[count] = nullptr;
    detail::cudagraderExpectMain();
    return detail::cudagrader_main(count, copies, input, output);
}

}  // namespace cudagrader

#define CUDAGRADER_JOIN_(first, second) first##second
#define CUDAGRADER_JOIN(first, second) CUDAGRADER_JOIN_(first, second)

// Makes `function` the task of this name. Of several, the first whose types fit a case is used.
#define CUDAGRADER_TASK(name, function) \
    static const int CUDAGRADER_JOIN(cudagrader_task_, __COUNTER__) = ::cudagrader::detail::register_task(name, function)

#define CUDAGRADER_DECLARE(alias, result, name, parameters, pointer)                              \
    static const ::cudagrader::detail::Expected<result parameters>::Pointer                       \
        cudagrader_found_##alias = pointer;                                                       \
    namespace cudagrader { namespace student {                                                    \
    static const decltype(detail::expected(cudagrader_found_##alias)) alias = {                   \
        cudagrader_found_##alias, #name, #result " " #name #parameters};                          \
    } } static_assert(true, "")

// Declares cudagrader::student::name as the student's function with just this signature. If there
// is none, a task that calls it fails alone, and the student is shown the signature.
#define CUDAGRADER_EXPECT(result, name, parameters)                                               \
    void name(::cudagrader::detail::Absent) __attribute__((weak));                                \
    CUDAGRADER_DECLARE(name, result, name, parameters,                                            \
                       ::cudagrader::detail::Expected<result parameters>::among(name, 0))

// The same as cudagrader::student::alias, for any name: lab::scan, Filter::apply or (sum<int, 32>).
// If the name does not compile, omissions.py puts CUDAGRADER_ABSENT_AS in this macro's place.
#define CUDAGRADER_EXPECT_AS(alias, result, name, parameters) \
    CUDAGRADER_DECLARE(alias, result, name, parameters, name)
#define CUDAGRADER_ABSENT_AS(alias, result, name, parameters) \
    CUDAGRADER_DECLARE(alias, result, name, parameters, nullptr)

#endif
