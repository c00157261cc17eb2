"""--config: options from a JSON file."""

import json
import unittest

from harness import Case

OPTIONS = {"layers": [9, 7], "lr": 0.03, "no-shuffle": True, "--steps": 7, "batch_size": 1e1}
FLAGS = ("--layers=9,7", "--lr=0.03", "--no-shuffle", "--steps=7", "--batch-size=10")


class Config(Case):
    def config(self, options, encoding="utf-8", newline="\n"):
        text = options if isinstance(options, str) else json.dumps(options, indent=1)
        (self.root / "c.json").write_bytes(text.replace("\n", newline).encode(encoding))
        return "--config=c.json"

    def test_a_file_however_it_was_saved_is_its_flags(self):
        expected = self.train(*FLAGS).state
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            for newline in ("\n", "\r\n", "\r"):
                run = self.train(self.config(OPTIONS, encoding, newline))
                self.assertEqual(run.state, expected, (encoding, newline))

    def test_flags_win_wherever_they_stand(self):
        run = self.train("--lr=0.1", self.config(OPTIONS), "--epochs=1", "--no-shuffle=false")
        same = self.train("--layers=9,7", "--lr=0.1", "--epochs=1", "--batch-size=10")
        self.assertEqual(run.state, same.state)

    def test_a_record_repeats_its_run_in_a_folder_of_its_own(self):
        job = ("--optimizer=momentum", "--lr=0.03", "--steps=7", "--seed=random", "--run-name=n")
        run = self.train_in("a", *job, "--clear-model")
        before = self.contents("a")
        self.assertEqual(self.start("--config=a/run.json").returncode, 0)
        (folder,) = (self.root / "runs").iterdir()
        self.assertEqual(self.contents("a"), before)
        self.assertNotEqual(folder.name, "n")
        again = self.train_in(folder, "--config=a/run.json")
        self.assertIn("already finished", again.stdout)
        self.assertEqual(again.state, run.state)

    def test_a_record_serves_another_optimizer_and_length(self):
        self.train_in("a", "--beta1=0.5")
        changed = ("--optimizer=sgd", "--steps=3")
        run = self.train("--config=a/run.json", *changed)
        self.assertEqual(run.state, self.train(*changed).state)

    def test_mistakes(self):
        for options, pattern in (
            ({"learning_rate": 1}, "c.json: unknown option --learning_rate; did you mean --lr"),
            ({"batch_size": 1.5}, "c.json: --batch-size cannot be '1.5'"),
            ({"lr": {"start": 1}}, "--lr takes a text, a number"),
            ({"help": True}, "--help belongs on the command line"),
            ({"config": "c.json"}, "names another --config"),
            ({"steps": 1, "epochs": 1}, "both set the length"),
            ({"optimizer": "sgd", "beta1": 0.5}, "--beta1 0.5 has no effect"),
            ([1], "holds a list"),
            ('{"lr": 1,\n"lr": 2}', "not JSON: line 2.*duplicate"),
            ("", "not JSON"),
            ("{}\0", "not text"),
        ):
            self.assert_refused([self.config(options)], pattern)
        self.assert_refused(["--config=nowhere"], "cannot open nowhere")


if __name__ == "__main__":
    unittest.main()
