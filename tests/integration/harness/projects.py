"""Small real projects, each of which does all of its work again whenever its script is run."""

import dataclasses
import glob
import json

from . import host
from .api import IMAGE


@dataclasses.dataclass(frozen=True)
class Project:
    files: dict[str, str]
    script: str
    # A limit, in MiB, under which it fails.
    tight: int
    set_up: str = ":"

    def write(self, directory, user=host.ROOT, env: dict[str, str] | None = None) -> None:
        for name, text in self.files.items():
            user.make_directory((directory / name).parent)
            (directory / name).write_text(text)
        user.run("sh", "-ec", self.set_up, cwd=directory, env=env, timeout=4 * host.PATIENCE)


CPP = {
    "a.cpp": '#include <regex>\nbool a(const char* s) { return std::regex_match(s, std::regex{"a+"}); }\n',
    "b.cpp": "#include <map>\n#include <string>\nstd::map<std::string, int> b{{std::to_string(1), 1}};\n",
    "c.cpp": "#include <future>\nint c() { return std::async([] { return 1; }).get(); }\n",
    "main.cpp": '#include <iostream>\nint main() { std::cout << "hello"; }\n',
}
MAKEFILE = "app: a.o b.o c.o main.o\n\t$(CXX) -o $@ $^\n%.o: %.cpp\n\t$(CXX) -g -c -o $@ $<\n"
NINJA = "rule cc\n  command = g++ -g -c -o $out $in\nrule ld\n  command = g++ -o $out $in\n"
NINJA += "".join(f"build {name[:-4]}.o: cc {name}\n" for name in CPP) + "build app: ld a.o b.o c.o main.o\n"
STRUCT = "#[derive(Debug, Clone, PartialEq)] pub struct S%d(pub Vec<String>, pub u64);\n"
RUST = "".join(STRUCT % number for number in range(900))
GO = """package main
import ("fmt"; "example.com/app/table")
func main() { fmt.Println(table.F0(1)) }
"""
FUNCTION = """func F%d(n int) map[int]string {
    m := map[int]string{}; for ; n < %d; n++ { m[n] += "x" }; return m }"""
GO_TABLE = "package table\n" + "\n".join(FUNCTION % (number, number) for number in range(6000))
PYTEST = """import time, pytest
@pytest.mark.parametrize("number", range(4))
def test_table(number):
    rows = [str(row) for row in range(1_500_000)]
    time.sleep(1)
    assert rows
"""
KEEP = "byte[][] kept = new byte[2000][]; for (int i = 0; i < 2000; i++) kept[i] = new byte[105_000];"
KEEP += " Thread.sleep(1500); System.out.println(kept.length);"
ONE_ARRAY = "java.util.Arrays.fill(new byte[200 << 20], (byte) 1); Thread.sleep(1500);"
JAVA = f"public class Main {{ public static void main(String[] a) throws Exception {{ {KEEP} }} }}"
JUNIT = f"public class TableTest {{ @org.junit.Test public void keeps() throws Exception {{ {KEEP} }} }}"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>x</groupId><artifactId>app</artifactId><version>1</version>
<properties><maven.compiler.release>17</maven.compiler.release></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
</dependencies><build><plugins>{}</plugins></build></project>"""
MAVEN = "rm -rf target; mvn -o -q -Dmaven.repo.local=repo test"
NODE = """require("node:test")("keeps", async () => {
  const kept = [];
  for (let i = 0; i < 4000; i++) kept.push(new Array(13000).fill(i));
  await new Promise((done) => setTimeout(done, 1500));
  console.log(kept.length);
});
"""
POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="")
# The server refuses to run as root.
AS_TESTER = "setpriv --reuid=tester --regid=tester --clear-groups"
START_POSTGRES = f"""export PGHOST=/tmp PGUSER=tester PGDATABASE=postgres
{AS_TESTER} {POSTGRES}/pg_ctl -sw -D data -l data/log -o '-k /tmp -h "" -c fsync=off -c jit=off' start
trap '{AS_TESTER} {POSTGRES}/pg_ctl -sw -D data -m immediate stop' EXIT
"""
LARGE_QUERY = "set work_mem = '1GB'; select count(distinct md5(n::text)) from generate_series(1, 1500000) n"


def pom() -> str:
    """Debian's repository has one version of each plugin, which is not the one that Maven asks for."""
    plugins = ""
    for name in "resources", "compiler", "surefire":
        jars = glob.glob(f"/usr/share/maven-repo/org/apache/maven/plugins/maven-{name}-plugin/*/*.jar")
        versions = [jar.split("/")[-2] for jar in jars]
        newest = max(versions, key=lambda version: [*map(int, version.split("."))], default="")
        plugins += f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{newest}</version></plugin>"
    return POM.format(plugins)


def compose() -> str:
    common = {"image": IMAGE, "network_mode": "none", "security_opt": ["seccomp=unconfined"]}
    services = {
        "db": common | {"command": ["hog", "120", "600"], "stop_signal": "SIGKILL"},
        "test": common | {"command": ["hog", "80", "2"], "depends_on": ["db"]},
    }
    return json.dumps({"name": "suite", "services": services})


PROJECTS = {
    "make": Project(CPP | {"Makefile": MAKEFILE}, "make -sB -j2", tight=100),
    "ninja": Project(CPP | {"build.ninja": NINJA}, "ninja -t clean; ninja -j4", tight=100),
    "cargo": Project(
        {"Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\n', "src/lib.rs": RUST},
        "rm -rf target; cargo build --offline",
        tight=64,
    ),
    "go": Project(
        {"go.mod": "module example.com/app\ngo 1.19\n", "main.go": GO, "table/table.go": GO_TABLE},
        "rm -rf cache; GOCACHE=$PWD/cache go build -buildvcs=false",
        tight=100,
    ),
    "pytest": Project({"test_table.py": PYTEST}, "python3 -m pytest -n2 --max-worker-restart=0", tight=100),
    "maven": Project(
        {"pom.xml": pom(), "src/test/java/TableTest.java": JUNIT},
        MAVEN,
        tight=600,
        set_up="cp -rsL /usr/share/maven-repo repo",
    ),
    "maven, small tests": Project(
        {"pom.xml": pom(), "src/test/java/TableTest.java": JUNIT.replace("105_000", "1")},
        MAVEN,
        tight=64,
        set_up="cp -rsL /usr/share/maven-repo repo",
    ),
    "java, one array": Project(
        {"Main.java": JAVA.replace(KEEP, ONE_ARRAY)},
        "java -cp . Main",
        tight=100,
        set_up="javac Main.java",
    ),
    "java": Project({"Main.java": JAVA}, "java -cp . Main", tight=600, set_up="javac Main.java"),
    "node": Project({"table.test.js": NODE}, "node --test", tight=600),
    "postgresql": Project(
        {"query.sql": LARGE_QUERY},
        START_POSTGRES + "psql -v ON_ERROR_STOP=1 -f query.sql",
        tight=80,
        set_up=f"{AS_TESTER} {POSTGRES}/initdb -N -D data",
    ),
    "compose": Project(
        {"compose.yaml": compose()},
        """trap 'docker compose down -t0' EXIT
        docker compose up -d db; docker compose run --rm test; docker compose exec db true""",
        tight=100,
    ),
}
