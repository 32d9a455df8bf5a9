"""Spectra and densities of states in the layouts of the programs that write them, and as people save them."""

import gzip

import numpy as np
import pytest

from grids import failure
from superconductors import einstein, solved, trapezoid_weights

MEV = {"meV": 1, "eV": 1000, "THz": 4.135667696, "cm-1": 0.1239841984, "Ry": 13605.693123, "Ha": 27211.386246}
OMEGA = np.linspace(0, 30, 61)
A2F = 0.6 * np.exp(-(((OMEGA - 18) / 4) ** 2))
RUNNING = np.r_[0, np.cumsum(2 * trapezoid_weights(OMEGA[1:]) * A2F[1:] / OMEGA[1:])]
LAMBDA, OMEGA_LOG = RUNNING[-1], np.exp(np.diff(RUNNING) @ np.log(OMEGA[1:]) / RUNNING[-1])


def rows(unit, *columns, separator="  ", wrap=(1000,)):
    lines = []
    for row in np.column_stack([OMEGA / MEV[unit], *columns]):
        lines += [separator.join(f"{v:.10E}" for v in part) for part in np.split(row, wrap) if len(part)]
    return "\n".join(lines) + "\n"


def lambda_x(count):
    smearings = [f"{0.002 * (k + 1):10.3f}" for k in range(count)]
    head = "# E(THz)" + "\n".join("".join(smearings[k : k + 10]) for k in range(0, count, 10))
    return head + "\n" + rows("THz", *[A2F / 2] * (count - 1), A2F, wrap=(11, 22))


MATDYN = (
    "\n # Eliashberg function a2F (per both spin)\n #  frequencies in Rydberg\n"
    " # DOS normalized to E in Rydberg: a2F_total, a2F(mode)\n\n"
)
MATDYN_FOOTER = f"  lambda =  {LAMBDA}         Delta =    6.1E-005\n"
EPW_FOOTER = (
    f" Integrated el-ph coupling\n  #  {LAMBDA / 2} {LAMBDA}\n"
    " Phonon smearing (meV)\n  #  0.5 0.55\n"
    "Electron smearing (eV) 0.1\n"
)
EPW = (
    " w[meV] a2f and integrated 2*a2f/w for    2 smearing values\n"
    + rows("meV", A2F / 2, A2F, RUNNING / 2, RUNNING)
    + EPW_FOOTER
)
ABINIT = (
    "#\n# ABINIT package : a2f file\n"
    "#\n# a2f function integrated over the FS. omega in a.u.\n"
    "#  between omega_min = 0.0 Ha and omega_max = 0.1E-02 Ha\n"
)
A2FW = ABINIT.replace(" : a2f file", ": a2F(w) file")
CSV = "Frequency (THz),a2F\n" + rows("THz", A2F, separator=",")

LAYOUTS = {
    "matdyn": (MATDYN + rows("Ry", A2F, *[A2F / 6] * 6) + MATDYN_FOOTER, {}),
    "matdyn, wrapped": (MATDYN + rows("Ry", A2F, *[A2F / 9] * 9, wrap=(2, 8)) + MATDYN_FOOTER, {}),
    "lambda.x, 15 smearings": (lambda_x(15), {"a2f_column": 16}),
    "lambda.x, 21 smearings": (lambda_x(21), {"a2f_column": 22}),
    "EPW, older": (rows("meV", A2F / 2, A2F) + EPW_FOOTER, {"a2f_column": 3}),
    "EPW, newer": (EPW, {"a2f_column": 3}),
    "EPW, wrapped": (
        EPW.partition("\n")[0] + "\n" + rows("meV", *[A2F] * 12, *[RUNNING] * 12, wrap=(21,)),
        {"a2f_column": 13},
    ),
    "other lines with units": (
        "# Omega(meV) a2F\n# smearing, in units of Ry: 0.02\n# kinetic energy in Ry = 60\n"
        + rows("meV", A2F),
        {},
    ),
    "a zero that is not quite": ("1e-9 1e-4\n" + rows("meV", A2F).partition("\n")[2], {"a2f_unit": "meV"}),
    "Abinit A2F": (ABINIT + rows("Ha", A2F), {}),
    "Abinit A2FW": (A2FW + rows("Ha", 2 * A2F, RUNNING, *[A2F, RUNNING / 2] * 2), {}),
    "Elk": (rows("Ha", A2F), {"a2f_unit": "Ha"}),
    "with running lambda": (rows("meV", A2F, RUNNING), {"a2f_unit": "meV"}),
    "CSV": (CSV, {}),
    "decimal commas": (CSV.replace(",", ";").replace(".", ","), {}),
    "a title with other units": ("Pb at 300 K, smearing 0.02 Ry\nFermi energy (eV): 11.2\n\n" + CSV, {}),
    "arbitrary units": ("omega_meV\ta2F (a.u.)\n" + rows("meV", A2F, separator="\t"), {}),
    "wavenumbers": ("# ω / cm^-1   α²F\n" + rows("cm-1", A2F), {}),
    "falling": ("# energy [eV]\n" + "".join(rows("eV", A2F).splitlines(True)[::-1]), {}),
}
SAVED = {
    "plain": str.encode,
    "Windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n") + "\r\n").encode(),
    "old Mac, gzipped": lambda text: gzip.compress(text.replace("\n", "\r").encode()),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(daemon, layout, saved):
    text, fields = LAYOUTS[layout]
    result = solved(daemon, "tc", a2f=daemon.upload(SAVED[saved](text)), **fields).result
    assert [result["lambda"], result["omega_log_mev"]] == pytest.approx([LAMBDA, OMEGA_LOG], rel=1e-9)
    assert result["warnings"] == []
    if layout.startswith(("matdyn", "EPW, older", "EPW, newer", "Abinit A2FW")):
        assert result["lambda_in_file"] == pytest.approx(LAMBDA)


def test_one_curl_command_and_inline_columns(daemon):
    form = {
        "kind": (None, "eliashberg"),
        "mode": (None, "tc"),
        "mu_star": (None, "0.12"),
        "a2f": ("a.csv", CSV),
    }
    critical = daemon.json("POST", "/v1/jobs?wait=60", 201, files=form)["result"]["tc_k"]
    for table in (np.c_[OMEGA, A2F], np.array([OMEGA, A2F])):
        run = solved(daemon, "tc", a2f=table, a2f_unit="meV", mu_star=0.12)
        assert run.result["tc_k"] == pytest.approx(critical, rel=1e-8)
        np.testing.assert_allclose(run["a2f"], np.c_[OMEGA, A2F, RUNNING], rtol=1e-12)


def test_a_file_that_disagrees_a_little_with_itself_is_pointed_out(daemon):
    a2f = daemon.upload((A2FW + rows("Ha", 2 * A2F, 1.05 * RUNNING)).encode())
    assert "states lambda" in solved(daemon, "tc", a2f=a2f).result["warnings"][0]


def test_abinit_spectra(daemon, data):
    def result_of(name):
        a2f = daemon.upload((data / "eliashberg" / name).read_bytes())
        return solved(daemon, "tc", a2f=a2f, mu_star=0.12, lowest_temperature_k=1).result

    result = result_of("Al_abinit10_A2FW")
    assert [result["lambda"], result["tc_mcmillan_k"]] == pytest.approx([0.790785, 9.5156], rel=1e-4)
    assert result["warnings"] == []
    assert result_of("Al_anaddb10_A2F")["lambda"] == pytest.approx(3.598983e-5, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "fields", "field", "word"),
    [
        (rows("Ha", A2F), {}, "a2f_unit", "required"),
        ("# smearing 0.02 Ry\n" + rows("THz", A2F), {}, "a2f_unit", "required"),
        (CSV, {"a2f_unit": "meV"}, "a2f_unit", "states THz"),
        (EPW, {}, "a2f_column", f"3 (0.55: {LAMBDA:.3f})"),
        (lambda_x(21), {}, "a2f_column", "22 (0.042: "),
        (rows("meV", *[A2F] * 90), {"a2f_unit": "meV"}, "a2f_column", "columns 2 to 91"),
        (EPW, {"a2f_column": 5}, "a2f_column", "running lambda of column 3"),
        ("# units: Ry\n" + CSV, {}, "a2f_unit", "both THz and Ry"),
        (rows("meV", A2F, A2F / 2, RUNNING), {"a2f_unit": "meV", "a2f_column": 4}, "a2f_column", "running"),
        (CSV, {"cutoff_mev": 0.5}, "cutoff_mev", "not eV"),
        (CSV, {"a2f_column": 3}, "a2f_column", "2 columns"),
        (ABINIT + rows("Ha", A2F) * 2, {}, "a2f", "row 62"),
        (A2FW + rows("Ha", A2F, RUNNING), {}, "a2f", "states lambda"),
        (MATDYN + rows("Ry", 1.12 * A2F) + MATDYN_FOOTER, {}, "a2f", "states lambda"),
        (rows("meV", A2F, A2F) + EPW_FOOTER, {"a2f_column": 2}, "a2f", "states lambda"),
        (EPW * 2, {}, "a2f", "one spectrum at a time"),
        (CSV + "9,****\n", {}, "a2f", "line 63"),
        (CSV + "9,NaN\n", {}, "a2f", "finite"),
        (rows("meV", A2F) + "31", {}, "a2f", "last row"),
        (MATDYN + rows("Ry", A2F, *[A2F] * 3, wrap=(2,)).replace("E-", "X-", 40), {}, "a2f", "line"),
    ],
    ids=lambda value: "" if len(str(value)) > 40 else None,
)
def test_doubts_are_named(daemon, text, fields, field, word):
    error = failure(daemon, "eliashberg", mode="tc", a2f=daemon.upload(text.encode()), **fields)
    assert error["field"] == field
    assert word in error["detail"]


ENERGY = np.linspace(-1, 1, 41)
DENSITY = 1.5 + ENERGY


@pytest.mark.parametrize(
    ("header", "columns", "fields"),
    [
        ("#  E (eV)   dos(E)     Int dos(E) EFermi =   7.250 eV", [ENERGY + 7.25, 2 * DENSITY, ENERGY], {}),
        (
            "#  E (eV)   dosup(E)     dosdw(E)   Int dos(E) EFermi =  -7.250 eV",
            [ENERGY - 7.25, DENSITY, DENSITY, ENERGY],
            {},
        ),
        (
            "# ABINIT package : DOS file\n# Fermi energy :  0.25\n# energy(Ha)  DOS  integrated DOS",
            [ENERGY / 27.211386246 + 0.25, DENSITY * 54.422772492, ENERGY],
            {},
        ),
        ("", [ENERGY / 27.211386246, DENSITY * 54.422772492], {"dos_unit": "Ha", "dos_spins": 2}),
        (
            "# E (eV) dosup(E) dosdw(E) pdosup(E) pdosdw(E)",
            [ENERGY + 5, *[DENSITY] * 4],
            {"fermi_energy_mev": 5000},
        ),
        ("# Fermi energy is 0.5 eV\nE (eV)", [ENERGY + 0.5, DENSITY], {}),
        ("# E - E_F (eV), with E_F = 7.25 eV", [ENERGY, DENSITY], {}),
        ("energy_meV dos", [1000 * ENERGY + 300, DENSITY / 1000], {"fermi_energy_mev": 300}),
    ],
    ids=["dos.x", "dos.x with spins", "Abinit", "Elk", "projwfc.x", "in words", "relative", "given"],
)
def test_densities_of_states(daemon, header, columns, fields):
    text = "\n".join([header, *(" ".join(map(repr, row)) for row in np.column_stack(columns).tolist())])
    common = {"a2f": einstein(20, 1), "coulomb": 200}
    result = solved(daemon, "tc", **common, dos=daemon.upload(text.encode()), **fields).result
    wanted = solved(daemon, "tc", **common, dos=np.c_[ENERGY, DENSITY], dos_unit="eV").result
    assert [result["tc_k"], result["fermi_dos_per_ev"]] == pytest.approx([wanted["tc_k"], 1.5], rel=1e-5)


@pytest.mark.parametrize("header", ["#  E (eV)   dos(E)     Int dos(E)", "# Fermi: see OUTCAR\n# E (eV)"])
def test_a_fermi_energy_that_is_missing_is_asked_for(daemon, header):
    dos = daemon.upload(f"{header}\n-1 1 0\n1 1 2\n".encode())
    assert (
        failure(daemon, "eliashberg", mode="tc", a2f=einstein(20, 1), dos=dos)["field"] == "fermi_energy_mev"
    )


@pytest.mark.parametrize(
    ("name", "lines", "fermi_mev", "per_spin"),
    [
        ("Al_abinit10_EDOS.gz", None, 0, 0.162886),
        ("Al_abinit10_DOS", None, 7876.499, 8.9453 / 2 / 27.211386),
        ("Al_abinit10_nsppol2_DOS.gz", None, 7876.499, 8.9453 / 2 / 27.211386),
        ("Al_abinit10_nsppol2_DOS.gz", 2416, 7876.499, 4.4726 / 27.211386),
        ("MgB2_qe75/MgB2.dos", None, 7700.416, 4.328674 / 13.605693),  # EPW's own N_F, per Ry
    ],
    ids=["EDOS", "DOS", "both spins", "one spin's block", "EPW"],
)
def test_densities_of_states_from_the_programs(daemon, data, name, lines, fermi_mev, per_spin):
    content = (data / "eliashberg" / name).read_bytes()
    if lines:
        content = b"\n".join(gzip.decompress(content).splitlines()[:lines])
    result = solved(daemon, "tc", a2f=einstein(20, 1), dos=daemon.upload(content), dos_window_mev=500).result
    assert result["fermi_energy_mev"] == pytest.approx(fermi_mev, abs=0.01)
    assert result["fermi_dos_per_ev"] == pytest.approx(per_spin, rel=1e-3)
