/** What /workspace holds before each generated script. */
export const FILES: Record<string, string> = {
  "a.txt": "banana\napple\ncherry\napple\nDate\n\nelder berry\n",
  "b.txt": "apple\nbanana\nfig\ngrape\n",
  "nums.txt": "10\n9\n-3\n2.50\n0\n100\n9\n1e2\n007\n",
  "data.csv": 'id,name,dept,pay\n1,Ann,eng,120.5\n2,Bob,ops,80\n3,Zoë,eng,99\n4,"Lee, Jo",,0\n10,bob,ops,80\n',
  "table.tsv": "k1\t3\tred\nk2\t12\tdark blue\nk3\t\tgreen\nk4\t7\tred\n",
  "app.log":
    "2024-01-05 10:00:01 INFO start port=8080\n2024-01-05 10:00:07 WARN slow 950ms /api/a\n" +
    "2024-01-06 11:30:00 ERROR timeout 10.0.0.7 /api/b\n2024-02-01 09:15:42 INFO done 12ms /api/a\n" +
    "2024-02-01 09:15:43 ERROR the the disk is full\n",
  "odd name.txt": "  naïve café\t日本語 \r\nback\\slash 'q' \"d\" $x *\nno newline",
  "conf.ini": "# settings\n[db]\nhost = localhost\nport=5432\n\n[web]\nport=80\nroot=/var/www\n",
  "items.json":
    '{"name":"é","n":3,"items":[{"id":2,"tag":"b","ok":true},{"id":1,"tag":"a","ok":false},{"id":3,"tag":null}]}\n',
  empty: "",
  ".hidden": "secret\n",
  "src/main.py": "import os\n\ndef main():\n\tprint('hi')  # TODO greet\n\treturn 0\n",
  "src/lib/util.js": "// TODO tidy\nexport const add = (a, b) => a + b;\n",
  "docs/read me.md":
    "# Title\n\nSome words that make up a line which is long enough to be folded. And more.\nNext line.\n",
};
