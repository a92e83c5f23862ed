#include "tests/unit/unit.h"

#include "unwind/symbols/demangle.h"

static void names_are_short_and_readable(void **state)
{
    static const char *const cases[][2] = {
        {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"},
        {"_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std::operator<<"},
        {"_ZN1AltIiEEbT_", "A::operator<"},
        {"_ZN1AssERKS_", "A::operator<=>"},
        {"_ZN1AIiEptEv", "A::operator->"},
        {"_ZN1AIiErsEi", "A::operator>>"},
        {"_ZN1AIiEixEi", "A::operator[]"},
        {"_ZNK1AIiEcvbEv", "A::operator bool"},
        {"_Znam", "operator new[]"},
        {"_ZN1AIPFviEED2Ev", "A::~A"},
        {"_Z4nameB5cxx11v", "name"},
        {"_ZN12_GLOBAL__N_14workEv.cold", "(anonymous namespace)::work"},
        {"_ZZNK1A3runEiENKUliE_clEi", "A::run::{lambda#1}::operator()"},
        {"_ZThn8_N1B3runEv", "non-virtual thunk to B::run"},
        {"_ZNSo3putEc@@GLIBCXX_3.4", "std::ostream::put"},
        {"_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.123", "core::ptr::drop_in_place"},
        {"_ZN47_$LT$vec..Vec$LT$T$GT$$u20$as$u20$ops..Drop$GT$4drop17h0123456789abcdefE",
         "<vec::Vec as ops::Drop>::drop"},
        {"_RINvNtCs1234_4core3mem4swapmEB4_", "core::mem::swap"},
        {"memcpy@GLIBC_2.2.5", "memcpy"},
        {"parse.constprop.0.isra.0", "parse"},
        {"main.(*queue).part", "main.(*queue).part"},
        {"_Znot_mangled", "_Znot_mangled"},
    };
    g_autoptr(Demangler) demangler = demangler_new();

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_string_equal(demangler_name(demangler, cases[i][0]), cases[i][1]);
}

static void a_symbol_that_expands_without_end_stays_mangled(void **state)
{
    g_autoptr(GString) symbol = g_string_new("_Z1fI1AIiiE");
    g_autoptr(Demangler) demangler = demangler_new();

    (void)state;
    /* Each argument is a pair of the one before. */
    for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *id; id++)
        g_string_append_printf(symbol, "S0_IS%c_S%c_E", *id, *id);
    g_string_append(symbol, "Evv");
    assert_string_equal(demangler_name(demangler, symbol->str), symbol->str);
    assert_string_equal(demangler_name(demangler, "_Z4nextv"), "next");
}

static void a_symbol_that_takes_for_ever_stays_mangled(void **state)
{
    /* A function type with 62^10 lifetimes, in a part of the name that is not printed. */
    const char *symbol = "_RNvC1a1fINvC1a1gFGZZZZZZZZZZ_EuE";
    g_autoptr(Demangler) demangler = demangler_new();

    (void)state;
    assert_string_equal(demangler_name(demangler, symbol), symbol);
    assert_string_equal(demangler_name(demangler, "_RNvC1a1f"), "a::f");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_short_and_readable),
        cmocka_unit_test(a_symbol_that_expands_without_end_stays_mangled),
        cmocka_unit_test(a_symbol_that_takes_for_ever_stays_mangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
